use anyhow::Result;
use chessprint_games::Windows;
use chessprint_store::{Array, Seed};

use crate::{Tape, Value};

/// A function from a player's moves in one game to a vector.
pub trait Network: Send + Sync {
    /// (windows, embedding). `noise` is given in training, where it seeds any dropout, and batch norm uses
    /// the statistics of these windows.
    fn embed(&self, tape: &mut Tape, windows: &Windows, noise: Option<Seed>) -> Result<Value>;

    /// The convolutional part alone, as in training, if there is one.
    fn tower(&self, _tape: &mut Tape, _windows: &Windows) -> Option<Result<Value>> {
        None
    }

    /// What the first layer is given, with one row for each move.
    fn inputs(&self, windows: &Windows) -> Array;

    /// What one move costs.
    fn cost(&self) -> Cost;
}

/// The cost of one move. Convolutions count as if done directly, as is usual.
#[derive(Clone, Copy)]
pub struct Cost {
    /// Multiplications by a weight in a forward pass.
    pub products: usize,
    /// Those of them that are the tower's.
    pub tower_products: usize,
    /// Values that are kept for the backward pass.
    pub activations: usize,
}
