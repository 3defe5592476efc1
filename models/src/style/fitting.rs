//! Post-training fitting: the whitenings, the opening books, the habits, the parts' weights and the calibration.

use std::{collections::BTreeMap, mem, ops::Range};

use anyhow::{Result, ensure};
use chessprint_config::{self as config, Settings};
use chessprint_games::{ClockDetail, Windows};
use chessprint_nn::{Matrix, simd::add_scaled};
use chessprint_store::Array;
use rayon::prelude::*;

use super::{
    model::StyleModel,
    opening::Opening,
    post_training::{
        BOOKS, BookSpec, Calibration, EmbeddingSum, GameEvidence, HabitFit, HabitKind, MoveCounts, PARTS,
        PlayerEmbedder, SAMPLE_SIZES, ScatterMatrix, TrialEmbeddings, Trials, VIEWS, habit_features,
        regression,
    },
};

/// No part's weight falls below this, since another view may still need the part.
const MIN_PART_WEIGHT: f32 = 0.02;
/// The parts' weights are fitted on queries of these [`SAMPLE_SIZES`]: 4 and 16 games.
const WEIGHT_QUERY_SIZES: Range<usize> = 1..3;

/// One player's games, once for each [`ClockDetail`].
type PlayerShards = [Windows; ClockDetail::ALL.len()];

/// Fits all that a trained network needs to compare players, from players' games as they arrive.
pub struct PostTrainingFit<'a> {
    model: &'a StyleModel,
    settings: &'a Settings,
    /// One for each view. It is empty before the first player, and again once the whitenings are fitted.
    scatters: Vec<ScatterMatrix>,
    /// For each book. `None` if it is not wanted.
    move_counts: [Option<MoveCounts>; BOOKS],
    /// For each habit that is wanted, until they are fitted.
    habit_fits: Vec<HabitFit>,
    /// What has been fitted so far.
    embedder: PlayerEmbedder,
    trials: Trials,
}

/// One player's games in one view.
struct EmbeddedGames {
    opening: Opening,
    windows: Windows,
    /// (games, embedding), each at unit length.
    vectors: Vec<f32>,
}

impl EmbeddedGames {
    /// The vectors of the games that have moves, back to back.
    fn vectors_with_moves(&self, width: usize) -> Vec<f32> {
        let mut kept = Vec::new();
        for (vector, &moves) in self.vectors.chunks_exact(width).zip(self.windows.lengths()) {
            if moves > 0 {
                kept.extend_from_slice(vector);
            }
        }
        kept
    }
}

impl<'a> PostTrainingFit<'a> {
    /// Only the weights of `model` are used.
    pub fn new(model: &'a StyleModel, settings: &'a Settings) -> Self {
        let mut habit_fits = Vec::new();
        for kind in HabitKind::ALL {
            let width = kind.max_width(&settings.habits);
            // A model without a repertoire is its network alone.
            if width > 0 && model.config().repertoire.width > 0 {
                habit_fits.push(HabitFit::new(kind, width));
            }
        }
        let [by_position, by_colour, by_setup] =
            BookSpec::all(&model.config().repertoire).map(MoveCounts::new);
        Self {
            model,
            settings,
            scatters: Vec::new(),
            move_counts: [Some(by_position), Some(by_colour), settings.habits.setups.then_some(by_setup)],
            habit_fits,
            embedder: PlayerEmbedder::unfitted(model.config()),
            trials: Trials::default(),
        }
    }

    /// Adds some players, each with a shard of the same games for each [`ClockDetail`]. Those for the calibration
    /// must come after all the others.
    pub fn add(&mut self, shards: &[Windows], is_for_calibration: bool) -> Result<()> {
        let (players, rest) = shards.as_chunks();
        ensure!(rest.is_empty(), "the finish needs three shards for each player");
        let embedded =
            players.par_iter().map(|player| self.embed_views(player)).collect::<Result<Vec<_>>>()?;
        if is_for_calibration {
            self.fit_parts();
            for views in &embedded {
                self.add_trials(views);
            }
        } else {
            self.add_to_scatters(&embedded);
            self.add_to_habits(&embedded);
            // Every shard of a player has the same moves.
            for [games, ..] in players {
                for counts in self.move_counts.iter_mut().flatten() {
                    counts.add(games.turns());
                }
            }
        }
        Ok(())
    }

    /// The tensors of the final model: the network's, and all that was fitted.
    pub fn tensors(mut self) -> Result<BTreeMap<String, Array>> {
        self.fit_parts();
        if self.trials.players >= config::Calibration::FEWEST_PLAYERS {
            for view in 0..VIEWS {
                self.embedder.part_weights[view] = self.fit_part_weights(view);
                self.reweight_trials(view);
            }
            self.embedder.calibration = Some(Calibration::fit(&self.trials));
        }
        let mut arrays = self.model.parameters.save()?;
        self.embedder.save(&mut arrays);
        Ok(arrays)
    }

    /// One player's games in every view, in the views' order.
    fn embed_views(&self, shards: &PlayerShards) -> Result<Vec<EmbeddedGames>> {
        let mut views = Vec::<EmbeddedGames>::new();
        for opening in Opening::BOTH {
            let mut previous_detail = None;
            for shard in shards {
                let windows = shard.after_move(opening.skipped_moves());
                let detail = self.embedder.clocks_shown(shard.turns());
                let vectors = match views.last() {
                    // Clocks that were whole or absent to begin with need not be embedded again.
                    Some(previous) if previous_detail == Some(detail) => previous.vectors.clone(),
                    _ => self.model.game_vectors(&windows)?,
                };
                previous_detail = Some(detail);
                views.push(EmbeddedGames { opening, windows, vectors });
            }
        }
        Ok(views)
    }

    fn add_to_scatters(&mut self, players: &[Vec<EmbeddedGames>]) {
        let width = self.model.game_vector_len();
        self.scatters.resize_with(VIEWS, || ScatterMatrix::new(width));
        self.scatters.par_iter_mut().enumerate().for_each(|(view, scatter)| {
            for views in players {
                scatter.add_player(views[view].vectors_with_moves(width));
            }
        });
    }

    fn add_to_habits(&mut self, players: &[Vec<EmbeddedGames>]) {
        if self.habit_fits.is_empty() {
            return;
        }
        let counted: Vec<Vec<_>> = players
            .par_iter()
            .map(|views| views.iter().map(|view| self.count_habits(&view.windows)).collect())
            .collect();
        self.habit_fits.par_iter_mut().for_each(|fit| {
            for views in &counted {
                fit.add_player(views);
            }
        });
    }

    fn count_habits(&self, windows: &Windows) -> Vec<GameEvidence> {
        windows
            .iter()
            .map(|turns| habit_features::of_game(turns, self.embedder.clocks_shown(turns)))
            .collect()
    }

    /// Fits the whitenings, the books and the habits. Does nothing if they are already fitted, or if no player has
    /// been added.
    fn fit_parts(&mut self) {
        if self.scatters.is_empty() {
            return;
        }
        let scatters = mem::take(&mut self.scatters);
        let shrinkage = self.settings.whitening.shrinkage;
        self.embedder.whitenings = scatters.into_par_iter().map(|scatter| scatter.fit(shrinkage)).collect();
        self.embedder.books = self.move_counts.each_ref().map(|counts| counts.as_ref()?.fit());
        let habits: Vec<_> =
            mem::take(&mut self.habit_fits).into_par_iter().filter_map(HabitFit::fit).collect();
        for habit in habits {
            let slot = habit.kind as usize;
            self.embedder.habits[slot] = Some(habit);
        }
    }

    /// Adds one player: the last games as queries, and those before as references.
    fn add_trials(&mut self, views: &[EmbeddedGames]) {
        self.trials.players += 1;
        let games = views[0].windows.lengths().len();
        self.trials.reference_games.push(games.saturating_sub(self.settings.calibration.games));
        for (view, EmbeddedGames { opening, windows, vectors }) in views.iter().enumerate() {
            let games = self.embedder.embedding_sums(windows, vectors);
            let (references, queries) =
                games.split_at(games.len().saturating_sub(self.settings.calibration.games));
            append_samples(&mut self.trials.references[view], &self.embedder, references, *opening);
            append_samples(&mut self.trials.queries[view], &self.embedder, queries, *opening);
        }
    }

    /// Weights each part by its share of the slopes in a regression on the parts' scores, averaged over two sizes of
    /// query. The trials must still have equal weights.
    fn fit_part_weights(&self, view: usize) -> [f32; PARTS] {
        let width = self.embedder.width();
        let references = Matrix::new(&self.trials.references[view][SAMPLE_SIZES.len() - 1], width);
        let mut weights = [MIN_PART_WEIGHT; PARTS];
        for queries in &self.trials.queries[view][WEIGHT_QUERY_SIZES] {
            let queries = Matrix::new(queries, width);
            let scores = self.embedder.part_ranges().map(|part| {
                let references = references.columns(part.start, part.len());
                queries.columns(part.start, part.len()).times(references.transposed())
            });
            let [slopes @ .., _offset] = regression::fit::<{ PARTS + 1 }>(&scores, self.trials.players);
            let slopes = slopes.map(|slope| slope.max(0.0));
            let total = slopes.iter().sum::<f32>().max(1e-6);
            add_scaled(&mut weights, 0.5 / total, &slopes);
        }
        weights
    }

    /// Applies the parts' weights to a view's trials, so that the calibration is fitted on the final scores.
    fn reweight_trials(&mut self, view: usize) {
        let width = self.embedder.width();
        for embeddings in self.trials.queries[view].iter_mut().chain(&mut self.trials.references[view]) {
            for embedding in embeddings.chunks_exact_mut(width) {
                self.embedder.apply_part_weights(embedding, view);
            }
        }
    }
}

/// For each of the [`SAMPLE_SIZES`], appends the player's embedding from so many of the latest `games` with moves.
fn append_samples(
    trials: &mut TrialEmbeddings,
    embedder: &PlayerEmbedder,
    games: &[EmbeddingSum],
    opening: Opening,
) {
    for (embeddings, size) in trials.iter_mut().zip(SAMPLE_SIZES) {
        let latest = games.iter().rev().filter(|game| game.sample_info().games > 0).take(size);
        embeddings.extend(embedder.player_embedding(&EmbeddingSum::of(latest), opening).vector);
    }
}
