use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use chessprint_analysis::{
    moves::{MimickedPlayer, MoveProbabilities, MoveQuery, PlayerContext, PlayerIndex, Predictor},
    names::asked_player,
    style::Gallery,
};
use chessprint_config::{Settings, Usage, misuse};
use chessprint_dataset::{
    Source,
    pgn::{RawGame, ReplayedGame},
};
use chessprint_games::{PackedMove, Replay, Side, Timing, Turn, Windows};
use chessprint_models::moves::MoveModel;
use chessprint_nn::Backend;
use chessprint_store::{Location, Run};
use chessprint_telemetry::counted;
use serde::Serialize;

use super::{
    listing::{each_game, ratings_only},
    owned_sources, rounded,
};
use crate::{GameResult, Options, Result};

/// What [`predict_moves`] is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PredictMovesRequest {
    /// The games, as for [`ingest`](crate::ingest)...
    pub sources: Vec<OsString>,
    /// ...or in their place one position.
    pub fen: Option<String>,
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
        Self { sources: Vec::new(), fen: None, model, gallery: None, as_player: None, rating: None, top: 5 }
    }
}

/// What is expected at one ply.
#[derive(Clone, Debug, PartialEq, Serialize)]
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

/// A legal move.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MoveProbability {
    /// Such as `e2e4`.
    pub uci: String,
    /// That it is played.
    #[serde(rename = "p")]
    pub probability: f64,
}

/// Predicts each ply of each game, knowing only what came before it. A FEN gives one game of one ply.
pub fn predict_moves(
    request: &PredictMovesRequest,
    options: &Options,
) -> Result<Vec<GameResult<Vec<MovePrediction>>>> {
    options.run(|| {
        let mut all = Vec::new();
        each_prediction(request, options, |games| {
            all.extend(games);
            Ok(())
        })?;
        Ok(all)
    })
}

/// Gives `consume` the games' predictions as they are made.
pub fn each_prediction(
    request: &PredictMovesRequest,
    options: &Options,
    mut consume: impl FnMut(Vec<GameResult<Vec<MovePrediction>>>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    if request.sources.is_empty() == request.fen.is_none() {
        misuse!("give either sources or a FEN to predict");
    }
    if request.top == 0 {
        misuse!("top must be at least 1");
    }
    let job = MoveJob::open(request, options)?;
    if let Some(fen) = &request.fen {
        return consume(vec![GameResult { game: 0, result: Ok(job.predict_position(fen)?) }]);
    }

    let sources = Source::resolve(&request.sources, &job.settings.sources)?;
    let mut reference_games = 0;
    let predict = |record: &RawGame<'_>, replayed: &ReplayedGame<'_>| job.predict_game(record, replayed);
    each_game("predict", &sources, &job.settings.sources, predict, |games| {
        let predicted = games.iter().filter_map(|game| game.result.as_ref().ok());
        reference_games += predicted.filter(|game| game.is_reference_game).count();
        consume(games.into_iter().map(|game| game.map(|game| game.plies)).collect())
    })?;
    if reference_games > 0 {
        tracing::warn!(
            "in {} the opening is just that of a reference game: a game that was learnt from is predicted too well",
            counted(reference_games, "game")
        );
    }
    job.players.warn_of_unknown_names();
    Ok(())
}

/// A move model, with the players that it knows.
pub struct MoveJob<'a> {
    request: &'a PredictMovesRequest,
    settings: Settings,
    pub predictor: Predictor,
    players: PlayerIndex,
}

/// Who is to move, where no game says.
pub struct LoneMover {
    pub player: Option<PlayerContext>,
    /// 0 if it is unknown.
    pub rating: u16,
}

struct PredictedGame {
    plies: Vec<MovePrediction>,
    /// A player's repertoire was made from this very game.
    is_reference_game: bool,
}

impl<'a> MoveJob<'a> {
    pub fn open(request: &'a PredictMovesRequest, options: &Options) -> anyhow::Result<Self> {
        if let Some(name) = &request.as_player {
            asked_player(name)?;
        }
        let run = if names_a_network(&request.model) { None } else { Some(Run::open(&request.model)?) };
        let (settings, file, mimicked) = match &run {
            Some(run) => (options.settings_for(run)?, run.finished_model()?, MimickedPlayer::read(run)?),
            None => (options.settings()?, Location::parse(&request.model)?, None),
        };
        let model = MoveModel::decode(&file.read()?, &file.to_string(), Backend::open(&settings.runtime)?)?;
        let gallery = match &request.gallery {
            Some(path) => Some(Gallery::open(path, options.context_on(Backend::Cpu))?),
            None => None,
        };
        let players = PlayerIndex::new(&model, gallery.as_ref(), mimicked, &settings.repertoire)?;
        if let Some(name) = &request.as_player
            && gallery.is_none()
            && players.find(name)?.is_none()
        {
            misuse!("--as needs the --gallery in which that player is enrolled");
        }
        let predictor = Predictor { model, repertoire_config: settings.repertoire.clone() };
        Ok(Self { request, settings, predictor, players })
    }

    pub fn lone_mover(&self) -> anyhow::Result<LoneMover> {
        let player = match &self.request.as_player {
            Some(name) => self.players.find(name)?,
            None => self.players.mimicked(),
        };
        self.players.warn_of_unknown_names();
        let rating = self.request.rating.or(player.as_ref().map(|player| player.rating));
        Ok(LoneMover { player, rating: rating.unwrap_or(0) })
    }

    fn predict_position(&self, fen: &str) -> anyhow::Result<Vec<MovePrediction>> {
        let replay = Replay::from_fen(fen).map_err(|fault| Usage(format!("--fen {fen:?}: {fault}")))?;
        let LoneMover { player, rating } = self.lone_mover()?;
        let plies = [replay.turn(PackedMove::NONE, Timing::ABSENT)];
        self.predict(&[MoveQuery { plies: &plies, ratings: [rating; 2], player: player.as_ref() }])
    }

    fn predict_game(
        &self,
        record: &RawGame<'_>,
        replayed: &ReplayedGame<'_>,
    ) -> anyhow::Result<PredictedGame> {
        let game = &replayed.game;
        let players = [self.player_of(record, Side::White)?, self.player_of(record, Side::Black)?];
        let mut header = ratings_only(record);
        for rating in header.ratings.iter_mut().filter(|rating| **rating == 0) {
            *rating = self.request.rating.unwrap_or(0);
        }

        let windows = Windows::from_plies(game, header)?;
        let mut queries = Vec::new();
        for ply in 0..game.moves.len() {
            let side = Side::BOTH[ply % 2];
            queries.push(MoveQuery {
                plies: Turn::history(windows.turns(), ply),
                ratings: header.ratings_for(side),
                player: players[side as usize].as_ref(),
            });
        }
        let is_reference_of = |side: Side| {
            players[side as usize].as_ref().is_some_and(|player| player.is_made_from(game, side))
        };
        Ok(PredictedGame {
            plies: self.predict(&queries)?,
            is_reference_game: Side::BOTH.into_iter().any(is_reference_of),
        })
    }

    fn player_of(&self, record: &RawGame<'_>, side: Side) -> anyhow::Result<Option<PlayerContext>> {
        if let Some(name) = &self.request.as_player {
            return self.players.find(name);
        }
        match record.tags.name(side) {
            Some(name) => self.players.find(&name),
            None => Ok(None),
        }
    }

    fn predict(&self, queries: &[MoveQuery<'_>]) -> anyhow::Result<Vec<MovePrediction>> {
        let answers = self.predictor.predict(queries)?;
        Ok(queries.iter().zip(&answers).map(|(query, moves)| self.prediction(query, moves)).collect())
    }

    fn prediction(&self, query: &MoveQuery<'_>, moves: &MoveProbabilities) -> MovePrediction {
        let turn = query.plies[query.plies.len() - 1];
        let likeliest = moves.iter().take(self.request.top).map(|&(candidate, probability)| {
            MoveProbability { uci: candidate.to_string(), probability: rounded(probability) }
        });
        MovePrediction {
            ply: turn.ply(),
            moves: likeliest.collect(),
            played: (turn.played != PackedMove::NONE).then(|| turn.oriented(turn.played).to_string()),
            as_player: query.player.map(|player| player.name.clone()),
        }
    }
}

/// Whether `model` is an lc0 network's file, and not a run. An S3 URL or a missing path is judged by its extension.
fn names_a_network(model: &Path) -> bool {
    let looks_like_a_file = !model.is_dir() && model.extension().is_some();
    model.is_file() || (looks_like_a_file && Run::open(model).is_err())
}
