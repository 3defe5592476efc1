//! The players' style embeddings that a move network is trained with.

use anyhow::{Context, Result};
use chessprint_store::{Array, TensorFile};

const TENSOR: &str = "vectors";

/// For each player of a dataset, a few embeddings that each leave out one fold of the games.
///
/// A game is predicted with the embedding that leaves it out, so that its own moves cannot leak into the input.
pub struct PlayerVectors {
    /// (players, folds, width)
    pub values: Vec<f32>,
    /// The length of each embedding.
    pub width: usize,
}

impl PlayerVectors {
    /// A game's fold is its row in the dataset, modulo this.
    pub const FOLDS: u32 = 4;

    /// The player's embedding that leaves out the game in that row. `None` if no game was left to make it from.
    pub fn without(&self, player: u32, game: u32) -> Option<&[f32]> {
        let fold = (game % Self::FOLDS) as usize;
        let row = player as usize * Self::FOLDS as usize + fold;
        let embedding = self.values.chunks_exact(self.width).nth(row)?;
        embedding.iter().any(|&value| value != 0.0).then_some(embedding)
    }

    /// As a safetensors file.
    pub fn encode(self) -> Result<Vec<u8>> {
        let folds = Self::FOLDS as usize;
        let players = self.values.len() / folds / self.width;
        let array = Array { shape: vec![players, folds, self.width], values: self.values };
        TensorFile { info: (), arrays: [(TENSOR.into(), array)].into() }.encode()
    }

    /// Undoes [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut file = TensorFile::<()>::decode(bytes, "the players' vectors")?;
        file.arrays.remove(TENSOR).and_then(Self::from_array).context("the players' vectors are damaged")
    }

    fn from_array(Array { shape, values }: Array) -> Option<Self> {
        match shape[..] {
            [_players, _folds, width, ..] if width > 0 => Some(Self { values, width }),
            _ => None,
        }
    }
}
