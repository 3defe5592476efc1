use std::path::Path;

use chessprint_analysis::outcome::{CurveQuery, ForecastCurve};
use chessprint_config::Sources;
use chessprint_dataset::pgn::{RawGame, ReplayedGame};
use chessprint_games::Side;
use chessprint_models::outcome;
use chessprint_nn::Backend;
use chessprint_store::Run;

use crate::{
    GameResult, Games, Options, OutcomeForecast, Result,
    jobs::listing::{each_game, ratings_only},
};

/// The model of a finished outcome run.
pub struct OutcomeModel {
    model: outcome::OutcomeModel,
}

impl OutcomeModel {
    /// `run` is a folder or S3 URL that [`train`](crate::train) wrote.
    pub fn open(run: impl AsRef<Path>, options: &Options) -> Result<Self> {
        options.run(|| {
            let backend = Backend::open(&options.settings()?.runtime)?;
            let file = Run::open(run.as_ref())?.finished_model()?;
            let model = outcome::OutcomeModel::decode(&file.read()?, &file.to_string(), backend)?;
            if let Some(plies) = model.fixed_plies() {
                tracing::warn!(
                    "the paper's network reads only the first {plies} plies, and takes a shorter game to be over"
                );
            }
            Ok(Self { model })
        })
    }

    /// Forecasts each game's result after its last move, or with `every_ply` after each, taking it as still running.
    pub fn predict(
        &self,
        games: &Games,
        every_ply: bool,
        options: &Options,
    ) -> Result<Vec<GameResult<Vec<OutcomeForecast>>>> {
        let mut all = Vec::new();
        options.run(|| {
            self.each_curve(games, every_ply, &options.settings()?.sources, |games| {
                all.extend(games.into_iter().map(|game| game.map(|curve| OutcomeForecast::along(&curve))));
                Ok(())
            })
        })?;
        Ok(all)
    }

    /// Gives `consume` the games' forecasts as they are made.
    pub(crate) fn each_curve(
        &self,
        games: &Games,
        every_ply: bool,
        reading: &Sources,
        consume: impl FnMut(Vec<GameResult<ForecastCurve>>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let forecast = |record: &RawGame<'_>, replayed: &ReplayedGame<'_>| {
            Ok(self.curves(&[self.query(record, replayed, every_ply)?])?.swap_remove(0))
        };
        each_game("predict", &games.resolve(reading)?, reading, forecast, consume)
    }

    pub(crate) fn query(
        &self,
        record: &RawGame<'_>,
        replayed: &ReplayedGame<'_>,
        every_ply: bool,
    ) -> anyhow::Result<CurveQuery> {
        let [white, black] = Side::BOTH.map(|side| record.tags.name(side).unwrap_or("?".into()));
        CurveQuery::new(&self.model, replayed, ratings_only(record), [&white, &black], every_ply)
    }

    pub(crate) fn curves(&self, queries: &[CurveQuery]) -> anyhow::Result<Vec<ForecastCurve>> {
        ForecastCurve::of_all(&self.model, queries)
    }
}
