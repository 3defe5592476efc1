use std::sync::Arc;

use anyhow::Result;
use chessprint_games::Windows;
use chessprint_nn::{Tape, Value};
use chessprint_store::{Array, Seed};

/// A forward pass whose inputs are already on the device. It may be run more than once.
///
/// For style it gives embeddings. For the other tasks it gives four sums over its examples: the loss to descend, the
/// loss to report, the hits, and the examples themselves.
pub type Forward = Box<dyn Fn(&Tape) -> Result<Value> + Send + Sync>;

/// A function from a player's moves in one game to a vector.
pub trait Network: Send + Sync {
    /// Does the host's share of embedding some shards in one pass, which gives (windows, embedding).
    ///
    /// In training each shard has `noise`, which seeds any dropout, and batch norm uses each shard's own
    /// statistics. The CPU takes one shard at a time.
    fn stage(self: Arc<Self>, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward>;

    /// The same for the convolutional part alone, as in training, if there is one.
    fn stage_tower(self: Arc<Self>, _shards: &[Windows]) -> Result<Option<Forward>> {
        Ok(None)
    }

    /// What the first layer is given, with one row for each move.
    fn inputs(&self, windows: &Windows) -> Result<Array>;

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
