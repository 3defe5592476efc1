use std::{collections::BTreeMap, mem};

use anyhow::{Result, ensure};
use chessprint_games::{ClockDetail, Windows};
use chessprint_store::{Array, Settings};
use rayon::prelude::*;

use super::{
    Calibration, Finish, Impression, Opening, VIEWS,
    book::Tally,
    calibration::{SIZES, Trials},
    whitening::Scatter,
};
use crate::StyleModel;

/// Finishes a trained network, from players' games as they arrive.
pub struct Fitting<'a> {
    model: &'a StyleModel,
    settings: &'a Settings,
    /// One for each view. It is empty before the first player, and again once it has been fitted.
    scatters: Vec<Scatter>,
    tally: Tally,
    finish: Finish,
    trials: Trials,
}

/// One player's games in one view, with their unit vectors.
struct Shown {
    opening: Opening,
    windows: Windows,
    vectors: Vec<f32>,
}

impl<'a> Fitting<'a> {
    /// Only the weights of `model` are used.
    pub fn new(model: &'a StyleModel, settings: &'a Settings) -> Self {
        let empty = vec![Default::default(); VIEWS];
        Self {
            model,
            settings,
            scatters: Vec::new(),
            tally: Tally::default(),
            finish: Finish::default(),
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
        players.iter().for_each(|[games, ..]| self.tally.add(games.turns(), &self.settings.model.repertoire));
        Ok(())
    }

    /// The tensors of the finished model.
    pub fn tensors(mut self) -> Result<BTreeMap<String, Array>> {
        self.fit_vectors();
        self.finish.calibration = Calibration::fit(&self.trials);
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
            let (scatters, shrinkage) = (mem::take(&mut self.scatters), self.settings.whitening.shrinkage);
            self.finish.whitenings = scatters.into_par_iter().map(|scatter| scatter.fit(shrinkage)).collect();
            self.finish.book = mem::take(&mut self.tally).fit(&self.settings.model.repertoire);
        }
    }

    fn add_trials(&mut self, views: &[Shown]) {
        let (finish, model, trials) = (&self.finish, &self.settings.model, &mut self.trials);
        trials.players += 1;
        for (view, Shown { opening, windows, vectors }) in views.iter().enumerate() {
            let games = windows.iter().zip(vectors.chunks_exact(model.embedding));
            let games: Vec<_> =
                games.map(|(turns, vector)| finish.impression(turns, vector, model)).collect();
            let (earlier, reserved) =
                games.split_at(games.len().saturating_sub(self.settings.calibration.games));
            for (all, games) in
                [(&mut trials.references[view], earlier), (&mut trials.queries[view], reserved)]
            {
                for (vectors, size) in all.iter_mut().zip(SIZES) {
                    let latest = games.iter().rev().filter(|game| game.evidence().games > 0).take(size);
                    vectors.extend(finish.likeness(&Impression::of(latest), *opening, model).vector);
                }
            }
        }
    }
}
