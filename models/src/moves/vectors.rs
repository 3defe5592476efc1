use anyhow::{Context, Result};
use chessprint_store::{Array, TensorFile};

const NAME: &str = "vectors";

/// For each player of a dataset, a few vectors that each leave out a fold of the games.
pub struct PlayerVectors {
    /// (players, folds, width)
    pub values: Vec<f32>,
    /// Of each vector.
    pub width: usize,
}

impl PlayerVectors {
    /// A game's fold is the remainder of its row.
    pub const FOLDS: u32 = 4;

    /// One of the player's vectors that owes nothing to the game in that row. `None` if it is of no game at all.
    pub fn without(&self, player: u32, game: u32) -> Option<&[f32]> {
        let row = player as usize * Self::FOLDS as usize + (game % Self::FOLDS) as usize;
        self.values
            .chunks_exact(self.width)
            .nth(row)
            .filter(|vector| vector.iter().any(|&value| value != 0.0))
    }

    /// As a safetensors file.
    pub fn encode(self) -> Result<Vec<u8>> {
        let folds = Self::FOLDS as usize;
        let array = Array {
            shape: vec![self.values.len() / folds / self.width, folds, self.width],
            values: self.values,
        };
        TensorFile { info: (), arrays: [(NAME.into(), array)].into() }.encode()
    }

    /// Undoes [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let array = TensorFile::<()>::decode(bytes, "the players' vectors")?.arrays.remove(NAME);
        let found = array.and_then(|Array { shape, values }| Some(Self { values, width: *shape.get(2)? }));
        found.filter(|found| found.width > 0).context("the players' vectors are damaged")
    }
}
