use std::collections::BTreeMap;

use anyhow::Result;
use chessprint_games::Windows;
use chessprint_models::{Gradients, Parameters};
use chessprint_store::{Array, Seed};

/// The games of one step, or of one part of the finish.
pub struct Batch {
    /// From 1; 0 in the finish.
    pub step: u64,
    /// In a step, window `i` of all the shards together is by player `i % players`.
    pub players: usize,
    /// The fixed pieces of the work.
    pub shards: Vec<Windows>,
}

/// What a batch teaches.
pub struct Lesson {
    pub loss: f32,
    pub accuracy: f32,
    pub gradients: Gradients,
}

/// Something to learn. The loop, the optimisers and the checkpoints are the same for every task.
pub trait Task: Send {
    fn parameters(&self) -> &Parameters;

    /// The loss of a batch and its gradients. `noise` seeds whatever is random.
    fn learn(&self, batch: &Batch, noise: Seed) -> Result<Lesson>;

    /// Fits what comes after training, and returns the tensors of the finished model.
    fn finish(&mut self, batches: &mut dyn Iterator<Item = Result<Batch>>)
    -> Result<BTreeMap<String, Array>>;
}
