use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use chessprint_analysis::outcome::{CurvePoint, ForecastCurve};
use serde::Serialize;

use super::{owned_sources, rounded};
use crate::{GameResult, Games, Options, OutcomeModel, Result};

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
#[derive(Clone, Debug, PartialEq, Serialize)]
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
    OutcomeModel::open(&request.model, options)?.predict(
        &Games::from_sources(&request.sources),
        request.every_ply,
        options,
    )
}
