use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use chessprint_analysis::outcome::{CurvePoint, ForecastCurve};
use chessprint_dataset::{
    Source,
    pgn::{RawGame, ReplayedGame},
};
use chessprint_games::Side;
use chessprint_models::outcome::OutcomeModel;
use chessprint_nn::Backend;
use chessprint_store::Run;

use super::{
    listing::{each_game, ratings_only},
    owned_sources, rounded,
};
use crate::{GameResult, Options, Result};

/// What [`predict_outcome`] is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PredictOutcomeRequest {
    /// The games, as for [`ingest`](crate::ingest).
    pub sources: Vec<OsString>,
    /// A finished outcome run.
    pub model: PathBuf,
    /// Forecast after each ply, and mark the turning points.
    pub every_ply: bool,
}

impl PredictOutcomeRequest {
    /// For one forecast of each game, after its last move.
    pub fn new(sources: &[impl AsRef<OsStr>], model: impl Into<PathBuf>) -> Self {
        Self { sources: owned_sources(sources), model: model.into(), every_ply: false }
    }
}

/// The probability of each result at one point of a game.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OutcomeForecast {
    /// How many plies had been played.
    pub ply: usize,
    /// That White wins.
    pub white: f64,
    /// Of a draw.
    pub draw: f64,
    /// That Black wins.
    pub black: f64,
    /// The move just played, such as `21... Rxe4`, if it is one of the few that changed the forecast most.
    pub turning_point: Option<String>,
}

impl OutcomeForecast {
    pub(crate) fn along(curve: &ForecastCurve) -> Vec<Self> {
        let mut forecasts = Vec::new();
        for &CurvePoint { ply, probabilities } in &curve.points {
            let [white, draw, black] = probabilities.map(rounded);
            let turning_point = curve.turning_points.iter().find(|point| point.ply == ply);
            let turning_point = turning_point.map(|point| point.played.clone());
            forecasts.push(Self { ply, white, draw, black, turning_point });
        }
        forecasts
    }
}

/// Forecasts each game's result, taking the game as still running.
pub fn predict_outcome(
    request: &PredictOutcomeRequest,
    options: &Options,
) -> Result<Vec<GameResult<Vec<OutcomeForecast>>>> {
    options.run(|| {
        let mut all = Vec::new();
        each_curve(request, options, |games| {
            all.extend(games.into_iter().map(|game| game.map(|curve| OutcomeForecast::along(&curve))));
            Ok(())
        })?;
        Ok(all)
    })
}

/// Gives `consume` the games' forecasts as they are made.
pub fn each_curve(
    request: &PredictOutcomeRequest,
    options: &Options,
    consume: impl FnMut(Vec<GameResult<ForecastCurve>>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let settings = options.settings()?;
    let file = Run::open(&request.model)?.finished_model()?;
    let model = OutcomeModel::decode(&file.read()?, &file.to_string(), Backend::open(&settings.runtime)?)?;
    if let Some(plies) = model.fixed_plies() {
        tracing::warn!(
            "the paper's network reads only the first {plies} plies, and takes a shorter game to be over"
        );
    }
    let forecast = |record: &RawGame<'_>, replayed: &ReplayedGame<'_>| {
        let [white, black] = Side::BOTH.map(|side| record.tags.name(side).unwrap_or("?".into()));
        ForecastCurve::of(&model, &replayed.game, ratings_only(record), [&white, &black], request.every_ply)
    };
    let sources = Source::resolve(&request.sources, &settings.sources)?;
    each_game("predict", &sources, &settings.sources, forecast, consume)
}
