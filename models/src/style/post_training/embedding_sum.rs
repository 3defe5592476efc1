//! A player's games, summed, and the embedding that is made from the sum.

use chessprint_games::ClockDetail;
use chessprint_nn::simd::add_scaled;

use super::{book::OpeningMove, view::CLOCK_DETAILS};

/// The sufficient statistics of some games by one player. Those of separate games add up.
#[derive(Clone, Default)]
pub struct EmbeddingSum {
    /// For each [`ClockDetail`], how many games have it.
    pub(super) games: [u32; CLOCK_DETAILS],
    /// For each [`ClockDetail`], the sum of those games' unit embeddings. Empty if there are none.
    pub(super) vectors: [Vec<f32>; CLOCK_DETAILS],
    /// The moves that were made in the opening books' positions.
    pub(super) opening_moves: Vec<OpeningMove>,
}

/// The sample of games that an embedding was made from, which decides how far a score can be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleInfo {
    /// The games in which a move was seen.
    pub games: u32,
    /// The commonest detail of their clocks.
    pub clocks: ClockDetail,
}

/// A player's embedding, from some of their games.
#[derive(Clone)]
pub struct PlayerEmbedding {
    /// At unit length, or zero if no move was seen.
    pub vector: Vec<f32>,
    /// The games that it was made from.
    pub sample: SampleInfo,
}

impl EmbeddingSum {
    /// The sum of all of these.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum.add(part);
        }
        sum
    }

    /// Adds other games by the same player.
    pub fn add(&mut self, other: &Self) {
        for (sum, term) in self.vectors.iter_mut().zip(&other.vectors) {
            sum.resize(sum.len().max(term.len()), 0.0);
            add_scaled(sum, 1.0, term);
        }
        for (games, more) in self.games.iter_mut().zip(other.games) {
            *games += more;
        }
        self.opening_moves.extend(&other.opening_moves);
    }

    pub(in crate::style) fn sample_info(&self) -> SampleInfo {
        let commonest = ClockDetail::ALL.into_iter().max_by_key(|&clocks| self.games[clocks as usize]);
        SampleInfo { games: self.games.iter().sum(), clocks: commonest.unwrap_or_default() }
    }
}
