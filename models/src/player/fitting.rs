use std::{collections::BTreeMap, mem};

use anyhow::{Result, ensure};
use chessprint_config as config;
use chessprint_games::{ClockDetail, Windows};
use chessprint_nn::{Matrix, simd::add_scaled};
use chessprint_store::Array;
use rayon::prelude::*;

use super::{
    Calibration, EmbeddingSum, Finish, Opening, PARTS, VIEWS,
    book::{Scope, Tally},
    calibration::{SIZES, Trials},
    regression,
    whitening::Scatter,
};
use crate::StyleModel;

/// No part's weight falls below this, since another view may still need the part.
const LEAST_WEIGHT: f32 = 0.02;

/// Finishes a trained network, from players' games as they arrive.
pub struct PostTrainingFit<'a> {
    model: &'a StyleModel,
    whitening: &'a config::Whitening,
    calibration: &'a config::Calibration,
    /// One for each view. It is empty before the first player, and again once it has been fitted.
    scatters: Vec<Scatter>,
    tallies: [Tally; 2],
    finish: Finish,
    trials: Trials,
}

/// One player's games in one view, with their unit vectors.
struct Shown {
    opening: Opening,
    windows: Windows,
    vectors: Vec<f32>,
}

impl<'a> PostTrainingFit<'a> {
    /// Only the weights of `model` are used.
    pub fn new(
        model: &'a StyleModel,
        whitening: &'a config::Whitening,
        calibration: &'a config::Calibration,
    ) -> Self {
        let empty = vec![Default::default(); VIEWS];
        Self {
            model,
            whitening,
            calibration,
            scatters: Vec::new(),
            tallies: Scope::both(&model.config().repertoire).map(Tally::new),
            finish: Finish::unfitted(model.config()),
            trials: Trials { players: 0, queries: empty.clone(), references: empty },
        }
    }

    /// Adds some players, each with a shard of the same games for each [`ClockDetail`]. Those for the calibration
    /// must come after all the others.
    pub fn add(&mut self, shards: &[Windows], is_for_calibration: bool) -> Result<()> {
        let (players, rest) = shards.as_chunks();
        ensure!(rest.is_empty(), "the finish needs three shards for each player");
        let shown = players.par_iter().map(|player| self.show(player)).collect::<Result<Vec<_>>>()?;
        if is_for_calibration {
            self.fit_vectors();
            shown.iter().for_each(|views| self.add_trials(views));
            return Ok(());
        }
        let width = self.model.embedding();
        self.scatters.resize_with(VIEWS, || Scatter::new(width));
        self.scatters.par_iter_mut().enumerate().for_each(|(view, scatter)| {
            for Shown { windows, vectors, .. } in shown.iter().map(|views| &views[view]) {
                let games =
                    vectors.chunks_exact(width).zip(windows.lengths()).filter(|&(_, &moves)| moves > 0);
                scatter.add_player(games.flat_map(|(vector, _)| vector).copied().collect());
            }
        });
        for [games, ..] in players {
            self.tallies.iter_mut().for_each(|tally| tally.add(games.turns()));
        }
        Ok(())
    }

    /// The tensors of the finished model.
    pub fn tensors(mut self) -> Result<BTreeMap<String, Array>> {
        self.fit_vectors();
        if self.trials.players >= config::Calibration::FEWEST_PLAYERS {
            (0..VIEWS).for_each(|view| self.fit_weights(view));
            self.finish.calibration = Some(Calibration::fit(&self.trials));
        }
        Ok(self.model.parameters.save()?.into_iter().chain(self.finish.save()).collect())
    }

    /// One player in every view.
    fn show(&self, shards: &[Windows; 3]) -> Result<Vec<Shown>> {
        let mut views = Vec::<Shown>::new();
        for opening in Opening::BOTH {
            let mut last_detail = None;
            for shard in shards {
                let windows = shard.after_move(if opening == Opening::Hidden { Opening::MOVES } else { 0 });
                // Clocks that were whole or absent to begin with need not be embedded again.
                let detail = self.model.reads_clocks().then(|| ClockDetail::of(shard.turns()));
                let same = views.last().filter(|_| last_detail == Some(detail));
                let vectors =
                    same.map_or_else(|| self.model.game_vectors(&windows), |last| Ok(last.vectors.clone()))?;
                last_detail = Some(detail);
                views.push(Shown { opening, windows, vectors });
            }
        }
        Ok(views)
    }

    fn fit_vectors(&mut self) {
        if !self.scatters.is_empty() {
            let (scatters, shrinkage) = (mem::take(&mut self.scatters), self.whitening.shrinkage);
            self.finish.whitenings = scatters.into_par_iter().map(|scatter| scatter.fit(shrinkage)).collect();
            self.finish.books = self.tallies.each_ref().map(Tally::fit);
        }
    }

    /// Weighs the parts by what each tells of 4 and of 16 games, in trials that were made with equal weights.
    fn fit_weights(&mut self, view: usize) {
        let (Trials { players, queries, references }, width) = (&mut self.trials, self.finish.width());
        let mut weights = [LEAST_WEIGHT; PARTS];
        for asked in &queries[view][1..3] {
            let scores = self.finish.parts().map(|part| {
                let [asked, known] = [asked, &references[view][SIZES.len() - 1]]
                    .map(|vectors| Matrix::new(vectors, width).columns(part.start, part.len()));
                asked.times(known.transposed())
            });
            let slopes = regression::fit::<{ PARTS + 1 }>(&scores, *players).map(|slope| slope.max(0.0));
            add_scaled(&mut weights, 0.5 / slopes[..PARTS].iter().sum::<f32>().max(1e-6), &slopes);
        }
        self.finish.weights[view] = weights;
        let all = queries[view].iter_mut().chain(&mut references[view]);
        all.flat_map(|vectors| vectors.chunks_exact_mut(width))
            .for_each(|vector| self.finish.weigh(vector, view));
    }

    fn add_trials(&mut self, views: &[Shown]) {
        let (finish, trials) = (&self.finish, &mut self.trials);
        trials.players += 1;
        for (view, Shown { opening, windows, vectors }) in views.iter().enumerate() {
            let games = finish.embedding_sums(windows, vectors);
            let (earlier, reserved) = games.split_at(games.len().saturating_sub(self.calibration.games));
            for (all, games) in
                [(&mut trials.references[view], earlier), (&mut trials.queries[view], reserved)]
            {
                for (vectors, size) in all.iter_mut().zip(SIZES) {
                    let latest = games.iter().rev().filter(|game| game.evidence().games > 0).take(size);
                    vectors.extend(finish.player_embedding(&EmbeddingSum::of(latest), *opening).vector);
                }
            }
        }
    }
}
