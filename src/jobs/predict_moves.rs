use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use chessprint_config::misuse;
use serde::Serialize;
use utoipa::ToSchema;

use super::owned_sources;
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
    /// A finished moves run, or the file of an lc0 network such as Maia.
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
    /// Whose prediction it is; `None` for the general one.
    #[serde(rename = "as")]
    pub as_player: Option<String>,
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
