//! A player's games, summed, and the embedding that is made from the sum.

use chessprint_games::ClockDetail;
use chessprint_nn::simd::add_scaled;
use half::f16;
use serde::{Deserialize, Serialize};

use super::{book::OpeningMove, view::CLOCK_DETAILS};

/// The sufficient statistics of some games by one player. Those of separate games add up.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "StoredSum", from = "StoredSum")]
pub struct EmbeddingSum {
    /// For each [`ClockDetail`], how many games have it.
    pub(super) games: [u32; CLOCK_DETAILS],
    /// For each [`ClockDetail`], the sum of those games' unit embeddings, followed by that of their habits. Empty if
    /// there are none.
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

    /// Whether it could be a sum of vectors of this length.
    pub fn has_width(&self, width: usize) -> bool {
        self.vectors
            .iter()
            .zip(self.games)
            .all(|(vector, games)| vector.len() == if games == 0 { 0 } else { width })
    }

    pub(in crate::style) fn sample_info(&self) -> SampleInfo {
        let commonest = ClockDetail::ALL.into_iter().max_by_key(|&clocks| self.games[clocks as usize]);
        SampleInfo { games: self.games.iter().sum(), clocks: commonest.unwrap_or_default() }
    }
}

/// An [`EmbeddingSum`] as a gallery stores it. Its fields must not change.
#[derive(Serialize, Deserialize)]
struct StoredSum {
    games: [u32; CLOCK_DETAILS],
    vectors: [StoredVector; CLOCK_DETAILS],
    /// Each different move, and how often it was made.
    opening_moves: Vec<(OpeningMove, u32)>,
}

#[derive(Serialize, Deserialize)]
enum StoredVector {
    /// In little-endian f16. A gallery may hold millions of these, and none is rounded twice.
    OfOneGame(Vec<[u8; 2]>),
    OfMany(Vec<f32>),
}

impl From<EmbeddingSum> for StoredSum {
    fn from(mut sum: EmbeddingSum) -> Self {
        let is_one_game = sum.games.iter().sum::<u32>() == 1;
        let vectors = sum.vectors.map(|vector| {
            if is_one_game {
                StoredVector::OfOneGame(
                    vector.into_iter().map(|value| f16::from_f32(value).to_le_bytes()).collect(),
                )
            } else {
                StoredVector::OfMany(vector)
            }
        });
        sum.opening_moves.sort_unstable();
        let runs = sum.opening_moves.chunk_by(OpeningMove::eq);
        Self {
            games: sum.games,
            vectors,
            opening_moves: runs.map(|run| (run[0], run.len() as u32)).collect(),
        }
    }
}

impl From<StoredSum> for EmbeddingSum {
    fn from(stored: StoredSum) -> Self {
        let vectors = stored.vectors.map(|vector| match vector {
            StoredVector::OfOneGame(halves) => {
                halves.into_iter().map(|half| f16::from_le_bytes(half).into()).collect()
            }
            StoredVector::OfMany(values) => values,
        });
        let mut opening_moves = Vec::new();
        for (played, count) in stored.opening_moves {
            opening_moves.extend(std::iter::repeat_n(played, count as usize));
        }
        Self { games: stored.games, vectors, opening_moves }
    }
}
