use chessprint_games::ClockDetail;
use chessprint_nn::simd::add_scaled;

use super::book::Choice;

/// What some games say of their player. Those of separate games add up.
#[derive(Clone, Default)]
pub struct EmbeddingSum {
    /// By the detail of their clocks: how many games, and the sum of their unit vectors.
    pub(super) games: [u32; 3],
    pub(super) sums: [Vec<f32>; 3],
    pub(super) choices: Vec<Choice>,
}

/// How much a vector was made from, which decides how far a score can be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleInfo {
    /// Those in which a move was seen.
    pub games: u32,
    /// Of most of them.
    pub clocks: ClockDetail,
}

/// A player as some games show them.
#[derive(Clone)]
pub struct PlayerEmbedding {
    /// At unit length, or zero if no move was seen.
    pub vector: Vec<f32>,
    /// What it was made from.
    pub evidence: SampleInfo,
}

impl EmbeddingSum {
    /// The sum of all of these.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        parts.into_iter().for_each(|part| sum.add(part));
        sum
    }

    /// Adds other games by the same player.
    pub fn add(&mut self, other: &Self) {
        for (sum, term) in self.sums.iter_mut().zip(&other.sums) {
            sum.resize(sum.len().max(term.len()), 0.0);
            add_scaled(sum, 1.0, term);
        }
        self.games.iter_mut().zip(other.games).for_each(|(games, more)| *games += more);
        self.choices.extend(&other.choices);
    }

    pub(super) fn evidence(&self) -> SampleInfo {
        let commonest = ClockDetail::ALL.into_iter().max_by_key(|&clocks| self.games[clocks as usize]);
        SampleInfo { games: self.games.iter().sum(), clocks: commonest.unwrap_or_default() }
    }
}
