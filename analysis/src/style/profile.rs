//! What is kept of a player.

use chessprint_models::PlayerEmbedding;
use chessprint_nn::simd::normalise;

use crate::opening_lines::OpeningLines;

/// A player as some games show them.
pub struct Profile {
    /// As first spelled.
    pub name: String,
    /// Their vector.
    pub player_embedding: PlayerEmbedding,
    /// For each game, a hash of its moves and the player's side. It survives a change of names.
    pub(super) game_hashes: Vec<u64>,
    /// The path (from-square and to-square) of each game's first few moves, for the baseline.
    pub(super) opening_paths: Vec<u16>,
    /// For predicting their moves.
    pub(crate) lines: OpeningLines,
}

impl Profile {
    /// The games behind the vector.
    pub fn games(&self) -> u32 {
        self.player_embedding.sample.games
    }

    /// The network's part of the vector, which is its first `embedding` values, at unit length.
    pub(crate) fn network_vector(&self, embedding: usize) -> Vec<f32> {
        let mut vector = self.player_embedding.vector[..embedding].to_vec();
        normalise(&mut vector);
        vector
    }
}
