use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use chessprint_analysis::moves::MoveQuery;
use chessprint_config::misuse;
use chessprint_games::PackedMove;
use chessprint_models::moves::Prediction;
use serde::Serialize;
use utoipa::ToSchema;

use super::{owned_sources, rounded};
use crate::{GameResult, Games, MoveModel, MoveQuestion, Options, Position, Result};

/// What [`predict_moves`] is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PredictMovesRequest {
    /// The games, as for [`ingest`](crate::ingest)...
    pub sources: Vec<OsString>,
    /// ...or in their place one position.
    pub fen: Option<String>,
    /// ...or a line such as `e4 e5 Nf3`, from that position or else from the start.
    pub moves: Option<String>,
    /// A finished moves run, or the file of an lc0 network such as Maia, or of Maia-3.
    pub model: PathBuf,
    /// A gallery, whose players get predictions of their own.
    pub gallery: Option<PathBuf>,
    /// Take every move to be this enrolled player's.
    pub as_player: Option<String>,
    /// Take both players to have this rating, where none is known.
    pub rating: Option<u16>,
    /// How many moves to give for each ply.
    pub top: usize,
}

impl PredictMovesRequest {
    /// For the five likeliest moves at each ply of some games.
    pub fn from_sources(sources: &[impl AsRef<OsStr>], model: impl Into<PathBuf>) -> Self {
        Self { sources: owned_sources(sources), ..Self::of_model(model.into()) }
    }

    /// For the five likeliest moves in one position.
    pub fn from_fen(fen: impl Into<String>, model: impl Into<PathBuf>) -> Self {
        Self { fen: Some(fen.into()), ..Self::of_model(model.into()) }
    }

    pub(crate) fn of_model(model: PathBuf) -> Self {
        let MoveQuestion { as_player, rating, top } = MoveQuestion::default();
        Self { sources: Vec::new(), fen: None, moves: None, model, gallery: None, as_player, rating, top }
    }

    pub(crate) fn question(&self) -> MoveQuestion {
        MoveQuestion { as_player: self.as_player.clone(), rating: self.rating, top: self.top }
    }

    pub(crate) fn open_model(&self, options: &Options) -> Result<MoveModel> {
        options.run(|| self.question().check())?;
        MoveModel::open(&self.model, self.gallery.as_deref(), options)
    }
}

/// What is expected at one ply.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct MovePrediction {
    /// How many plies had been played.
    pub ply: usize,
    /// Likeliest first. Empty if no move is legal.
    pub moves: Vec<MoveProbability>,
    /// The move of the game, in UCI notation.
    pub played: Option<String>,
    /// The same in SAN.
    pub played_san: Option<String>,
    /// Of the game's result, for the side to move. Left out if the model has no value head.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chances: Option<Chances>,
    /// How long the move is expected to take. Left out unless the model has learnt that, and the game has clocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<Seconds>,
    /// Whose prediction it is; `None` for the general one.
    #[serde(rename = "as")]
    pub as_player: Option<String>,
}

/// The probability of each result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Chances {
    /// That the side to move wins.
    pub win: f64,
    /// Of a draw.
    pub draw: f64,
    /// That it loses.
    pub loss: f64,
}

/// Percentiles of the seconds that a move takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Seconds {
    /// One move in ten is quicker.
    pub p10: f64,
    /// The median.
    pub p50: f64,
    /// One move in ten is slower.
    pub p90: f64,
}

impl MovePrediction {
    /// With the `top` likeliest moves.
    pub(crate) fn new(query: &MoveQuery<'_>, prediction: &Prediction, top: usize) -> Self {
        let turn = query.network_input().turn();
        let position = turn.to_real_chess().unwrap_or_default();
        let likeliest = prediction.moves.iter().take(top).map(|&(candidate, probability)| MoveProbability {
            uci: candidate.to_string(),
            san: candidate.san(&position).unwrap_or_default(),
            probability: rounded(probability),
        });
        let played = (turn.played != PackedMove::NONE).then(|| turn.oriented(turn.played));
        Self {
            ply: turn.ply(),
            moves: likeliest.collect(),
            played: played.map(|played| played.to_string()),
            played_san: played.and_then(|played| played.san(&position)),
            chances: prediction.chances.map(|chances| Chances {
                win: rounded(chances.win),
                draw: rounded(chances.draw),
                loss: rounded(chances.loss),
            }),
            seconds: prediction.think_time.as_ref().map(|think_time| {
                let [p10, p50, p90] = [0.1, 0.5, 0.9]
                    .map(|share| (100.0 * f64::from(think_time.quantile(share))).round() / 100.0);
                Seconds { p10, p50, p90 }
            }),
            as_player: query.player.map(|player| player.name.clone()),
        }
    }
}

/// A position that is in no game counts as the one ply of game 0.
impl From<MovePrediction> for GameResult<Vec<MovePrediction>> {
    fn from(prediction: MovePrediction) -> Self {
        Self { game: 0, result: Ok(vec![prediction]) }
    }
}

/// A legal move.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct MoveProbability {
    /// Such as `e2e4`.
    pub uci: String,
    /// Such as `e4`.
    pub san: String,
    /// That it is played.
    #[serde(rename = "p")]
    pub probability: f64,
}

/// Predicts each ply of each game, knowing only what came before it. A FEN or a line gives one game of one ply.
pub fn predict_moves(
    request: &PredictMovesRequest,
    options: &Options,
) -> Result<Vec<GameResult<Vec<MovePrediction>>>> {
    options.run(|| {
        let has_position = request.fen.is_some() || request.moves.is_some();
        if request.sources.is_empty() != has_position {
            misuse!("give either sources, or a FEN or a line of moves, to predict");
        }
        let model = request.open_model(options)?;
        if !has_position {
            return Ok(model.predict(
                &Games::from_sources(&request.sources),
                &request.question(),
                options,
            )?);
        }
        let position =
            Position { fen: request.fen.clone(), moves: request.moves.clone().unwrap_or_default() };
        Ok(vec![model.predict_position(&position, &request.question())?.into()])
    })
}
