//! What every task's sampler is given, and what it must provide.

use chessprint_proto::v1::Plan;
use chessprint_store::Seed;

/// What a sampler knows of the dataset.
#[derive(Default)]
pub struct SamplingIndex {
    /// Each player's number of games.
    pub counts: Vec<u32>,
    /// For outcome, the rows of the games to train on.
    pub training: Vec<u32>,
    /// For outcome, the rows of the games to validate and calibrate on.
    pub validation: Vec<u32>,
}

/// One task's way of choosing games.
pub trait Sampler: Send + Sync {
    /// How many shards each batch has.
    fn shards(&self) -> usize;

    /// The batch of a step, which counts from 1. `seed` is the same for every step.
    fn training_plan(&self, step: u64, seed: Seed) -> Plan;

    /// A batch that is not trained on, with the clocks as recorded. `None` if there are too few such games.
    fn validation_plan(&self, part: u32, seed: Seed) -> Option<Plan>;

    /// One part of the games for post-training fitting. `None` after the last part.
    fn fitting_plan(&self, _part: usize) -> Option<Plan> {
        None
    }
}
