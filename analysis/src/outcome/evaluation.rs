//! Forecasts of games that were not trained on, at each of some plies (the cuts).

use anyhow::{Result, ensure};
use chessprint_config::{Evaluate, Train};
use chessprint_dataset::{Dataset, Split};
use chessprint_games::{ClockDetail, Header, Side, Turn, Windows};
use chessprint_models::outcome::{OutcomeInput, OutcomeModel};
use chessprint_telemetry::{Progress, Unit};

use super::{
    baseline::Baseline,
    metrics::{self, Forecast},
};
use crate::{
    game_marks::GameMarks,
    report::{
        EvaluationInfo,
        outcome::{OutcomeReport, ResultClass},
    },
};

/// Games that are forecast at once.
const BATCH_GAMES: usize = 1024;

/// An outcome model, and what it is measured on.
pub struct OutcomeEvaluator<'a> {
    /// What is measured.
    pub model: &'a OutcomeModel,
    /// The dataset that it was trained on, which the baselines are fitted on too.
    pub training_dataset: &'a Dataset,
    /// The dataset whose games are forecast, but for those that training saw.
    pub dataset: &'a Dataset,
    /// The run's own settings, which say what it was trained on.
    pub train: &'a Train,
    /// How much is measured.
    pub evaluate: &'a Evaluate,
}

impl OutcomeEvaluator<'_> {
    /// Measures at `evaluate.plies`, or a network that reads a fixed number of plies at that number.
    #[tracing::instrument(name = "evaluate", level = "debug", skip_all)]
    pub fn run(&self) -> Result<OutcomeReport> {
        let split = Split::of(self.training_dataset, self.train)?;
        let fitted_games =
            split.training.iter().take(Baseline::MAX_GAMES).map(|&game| self.training_dataset.header(game));
        let baseline = Baseline::fit(&fitted_games.collect::<Result<Vec<_>>>()?);
        let games = self.test_games(split)?;
        ensure!(
            !games.is_empty(),
            "no game with a result was kept out of training: name another dataset with --data"
        );
        let cuts = match self.model.fixed_plies() {
            Some(plies) => vec![plies],
            None => self.evaluate.plies.clone(),
        };

        let progress = Progress::new("forecast", Unit::Items("games"), 0, games.len() as u64);
        let mut forecasts = Vec::new();
        for batch in games.chunks(BATCH_GAMES) {
            forecasts.extend(self.forecast(batch, &cuts, &baseline)?);
            progress.advance(batch.len() as u64)?;
        }
        Ok(metrics::report(EvaluationInfo::new(self.model.step, self.dataset), &cuts, &forecasts))
    }

    /// Up to `evaluate.games` of `dataset` that have a result, and were neither trained nor validated on under any name.
    fn test_games(&self, split: Split) -> Result<Vec<u32>> {
        let mut is_seen = vec![false; self.training_dataset.games() as usize];
        for &game in split.training.iter().chain(&split.validation) {
            is_seen[game as usize] = true;
        }
        let seen =
            GameMarks::new(self.training_dataset, self.dataset, |header| [is_seen[header.game as usize]; 2])?;

        let is_own_dataset = self.dataset.fingerprint() == self.training_dataset.fingerprint();
        let candidates = if is_own_dataset { split.test } else { Split::games_with_result(self.dataset)? };
        let mut games = Vec::new();
        for game in candidates {
            if games.len() == self.evaluate.games {
                break;
            }
            if !seen.contains(game)? {
                games.push(game);
            }
        }
        Ok(games)
    }

    /// By game, then cut. A game that ends before a cut is forecast at its end.
    fn forecast(&self, games: &[u32], cuts: &[usize], baseline: &Baseline) -> Result<Vec<Forecast>> {
        let last_cut = cuts.iter().copied().max().unwrap_or(0);
        let mut windows = Windows::default();
        for &game in games {
            // One position past the last cut tells whether the game goes on.
            let plies = 0..last_cut + 2;
            windows.push_plies(
                &self.dataset.game_at(game)?.as_game(),
                self.dataset.header(game)?,
                plies,
                ClockDetail::Fine,
            )?;
        }
        let inputs: Vec<_> = windows
            .iter()
            .zip(windows.headers())
            .map(|(plies, &header)| self.input(plies, header, cuts))
            .collect();

        let each_cut = inputs.iter().flat_map(|input| cuts.iter().map(move |&cut| (input, cut)));
        let mut forecasts = Vec::new();
        for ((input, cut), probabilities) in each_cut.zip(self.model.forecast(&inputs)?) {
            forecasts.push(Forecast {
                model: probabilities,
                ratings: baseline.by_ratings(&input.header),
                majority: baseline.shares,
                result: input.header.class_for(Side::White).unwrap_or(ResultClass::Draw as u32) as usize,
                is_running: input.plies.len() > cut + 1,
            });
        }
        Ok(forecasts)
    }

    fn input<'a>(&self, plies: &'a [Turn], header: Header, cuts: &[usize]) -> OutcomeInput<'a> {
        let names = header
            .players
            .map(|player| self.dataset.player(player as usize).map_or("?", |player| player.name));
        OutcomeInput {
            plies,
            cuts: cuts.iter().map(|&cut| cut.min(plies.len() - 1)).collect(),
            header,
            context: self.model.vocabulary.context(&header, names),
            noise: None,
        }
    }
}
