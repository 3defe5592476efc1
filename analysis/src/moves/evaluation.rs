//! Which games an evaluation of a move model predicts, and which earlier games it knows their players from.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use chessprint_config::{Evaluate, RepertoireConfig, Train};
use chessprint_dataset::Dataset;
use chessprint_games::{Side, Windows};
use chessprint_models::{StyleModel, moves::MoveModel};
use chessprint_store::Seed;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{
    metrics::GroupScores,
    mimicked::MimickedPlayer,
    players::PlayerContext,
    scoring::{Scorer, TestGame},
};
use crate::{
    game_marks::GameMarks,
    report::{EvaluationInfo, Group, moves::MovesReport},
    style::Embedder,
};

/// A move model, and what it is measured on and against.
pub struct MoveEvaluator<'a> {
    /// What is measured.
    pub model: &'a MoveModel,
    /// The network that its training started from.
    pub base: Option<&'a MoveModel>,
    /// Another that it is compared with.
    pub other_model: Option<&'a MoveModel>,
    /// The model that made its players' vectors.
    pub style: Option<&'a StyleModel>,
    /// The dataset whose latest games are predicted.
    pub dataset: &'a Dataset,
    /// The seats whose moves must not be predicted.
    pub excluded_games: Option<&'a GameMarks<'a>>,
    /// The run's own settings, which say what it was trained on.
    pub train: &'a Train,
    /// How much is measured.
    pub evaluate: &'a Evaluate,
    /// How the players' repertoires count.
    pub repertoire: &'a RepertoireConfig,
}

/// The games of one group that are predicted.
#[derive(Default)]
struct TestSet {
    /// Rows of the dataset. A player's index here is their number as a subject.
    players: Vec<usize>,
    games: Vec<TestGame>,
}

impl MoveEvaluator<'_> {
    /// `groups` has the group of each of the dataset's players.
    #[tracing::instrument(name = "evaluate", level = "debug", skip_all)]
    pub fn run(&self, groups: &[Group]) -> Result<MovesReport> {
        let mut report = MovesReport {
            info: EvaluationInfo::new(self.model.step, self.dataset),
            ..MovesReport::default()
        };
        for group in Group::IN_ORDER {
            let test_set = self.test_set((0..groups.len()).filter(|&player| groups[player] == group))?;
            if !test_set.games.is_empty() {
                self.score(group, &test_set)?.add_to(&mut report);
                // The headline is of the first group that has any.
                if self.evaluate.quick {
                    break;
                }
            }
        }
        ensure!(
            !report.variants.is_empty(),
            "no move is left to predict: train.reserve is 0, or the players' latest games are empty or were trained on"
        );
        Ok(report)
    }

    /// The later half of a player's reserved games is tested on, since the earlier half was validated on.
    fn first_test_game(&self, player: usize) -> u32 {
        let games = self.dataset.games_per_player()[player];
        self.train.unreserved(games).midpoint(games)
    }

    /// Takes these players' test games at random until there are enough positions.
    fn test_set(&self, players: impl Iterator<Item = usize>) -> Result<TestSet> {
        let mut candidates = Vec::new();
        for player in players {
            for ordinal in self.first_test_game(player)..self.dataset.games_per_player()[player] {
                candidates.push((player, ordinal));
            }
        }
        candidates.shuffle(&mut Seed(0).of("asked").rng());

        let mut test_set = TestSet::default();
        let mut subjects = BTreeMap::new();
        let mut positions = 0;
        for (player, ordinal) in candidates {
            if positions >= self.evaluate.positions {
                break;
            }
            let seat = self.dataset.seat(player, ordinal)?;
            let stored = self.dataset.game_at(seat.game)?;
            let game = stored.as_game();
            if game.moves_by(seat.side) == 0 || self.is_excluded(seat.game, seat.side)? {
                continue;
            }
            let subject = *subjects.entry(player).or_insert(test_set.players.len());
            if subject == test_set.players.len() {
                test_set.players.push(player);
            }
            positions += game.moves_by(seat.side);
            let plies = Windows::from_plies(&game, self.dataset.header(seat.game)?)?;
            test_set.games.push(TestGame { subject, side: seat.side, plies });
        }
        Ok(test_set)
    }

    fn is_excluded(&self, game: u32, side: Side) -> Result<bool> {
        match self.excluded_games {
            Some(excluded) => Ok(excluded.marked_sides(game)?[side as usize]),
            None => Ok(false),
        }
    }

    fn score(&self, group: Group, test_set: &TestSet) -> Result<GroupScores> {
        let most = self.evaluate.reference_games;
        let mut reference_sizes = self.evaluate.fewer_references.clone();
        reference_sizes.retain(|&games| games < most && !self.evaluate.quick);
        reference_sizes.push(most);

        let contexts = test_set.players.par_iter().map(|&player| self.contexts(player, &reference_sizes));
        let contexts = contexts.collect::<Result<Vec<_>>>()?;
        let scorer = Scorer {
            model: self.model,
            base: self.base,
            other_model: self.other_model,
            uses_vectors: self.style.is_some(),
            repertoire: self.repertoire,
            games: &test_set.games,
            reference_sizes: &reference_sizes,
            contexts: &contexts,
        };
        scorer.score(group)
    }

    /// For each of `sizes`, what is known of a player from that many games before their first test game.
    fn contexts(&self, player: usize, sizes: &[usize]) -> Result<Vec<PlayerContext>> {
        let end = self.first_test_game(player);
        let latest = |games: usize| end.saturating_sub(games as u32)..end;
        let mut contexts = Vec::new();
        if let Some(style) = self.style {
            let embedder = Embedder::skipping(style, 0);
            let most = sizes.iter().copied().max().unwrap_or(0);
            let games = embedder.embed_player(self.dataset, player, latest(most).collect())?;
            for &size in sizes {
                let profile = embedder.profile("", &games[games.len().saturating_sub(size)..]);
                contexts.push(PlayerContext::from_profile(
                    profile,
                    Some(style.game_vector_len()),
                    self.repertoire,
                ));
            }
        } else {
            for &size in sizes {
                let seats = latest(size)
                    .map(|ordinal| self.dataset.seat(player, ordinal))
                    .collect::<Result<Vec<_>>>()?;
                contexts.push(PlayerContext::of_mimicked(
                    &MimickedPlayer::of_seats(self.dataset, &seats)?,
                    self.repertoire,
                ));
            }
        }
        Ok(contexts)
    }
}
