//! What every style network provides.

use std::sync::Arc;

use anyhow::Result;
use chessprint_games::Windows;
use chessprint_store::{Array, Seed};

use crate::forward::Forward;

/// A function from a player's moves in one game to an embedding.
pub trait Network: Send + Sync {
    /// Encodes and uploads some shards, and returns the pass that embeds them all: (windows, embedding).
    ///
    /// In training each shard has a seed in `noise` for any dropout, and batch norm uses each shard's own
    /// statistics. The CPU takes one shard at a time.
    fn stage(self: Arc<Self>, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward>;

    /// The same for the convolutional tower alone, as in training, if there is one.
    fn stage_tower(self: Arc<Self>, _shards: &[Windows]) -> Result<Option<Forward>> {
        Ok(None)
    }

    /// The first layer's input, with one row for each move.
    fn inputs(&self, windows: &Windows) -> Result<Array>;

    /// The arithmetic and memory that one move takes.
    fn cost(&self) -> Cost;
}

/// The cost of one move. Convolutions count as if computed directly, as is usual.
#[derive(Clone, Copy)]
pub struct Cost {
    /// Multiply-accumulates with a weight in a forward pass.
    pub products: usize,
    /// Those of them that are the tower's.
    pub tower_products: usize,
    /// Values that are kept for the backward pass.
    pub activations: usize,
}
