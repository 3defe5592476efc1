//! A worker's games for one step: as they arrive, and once they are on the device.

use std::ops::Range;

use chessprint_games::Windows;
use chessprint_models::{Forward, moves::PlayerVectors};

/// One worker's games for a step, or one batch of the post-training fitting.
pub struct Batch {
    /// Where they lie in the whole step.
    pub info: BatchInfo,
    /// The games, by shard.
    pub shards: Vec<Windows>,
    /// For moves with a style model, those of the batch's players.
    pub vectors: PlayerVectors,
}

/// Which part of a step a worker's batch is, and what it is for.
#[derive(Clone, Default)]
pub struct BatchInfo {
    /// From 1, or 0 in the post-training fitting.
    pub step: u64,
    /// Game `i` of the whole step is by player `i % players`.
    pub players: usize,
    /// The indices of this worker's shards.
    pub shards: Range<usize>,
    /// The shards of all workers.
    pub total_shards: usize,
    /// The indices of this worker's games.
    pub games: Range<usize>,
    /// The games of all workers.
    pub total_games: usize,
    /// The games are held out, so they are measured and not trained on.
    pub is_validation: bool,
    /// In the post-training fitting: the games are for the calibration.
    pub is_for_calibration: bool,
    /// The parent of the step's spans.
    pub trace: String,
}

/// A batch whose inputs are on the device.
pub struct StagedBatch {
    pub(crate) info: BatchInfo,
    /// In order. On the CPU there is one for each shard.
    pub(crate) passes: Vec<Pass>,
}

/// Shards that go through the network together: a micro-batch.
pub struct Pass {
    pub games: usize,
    pub moves: usize,
    pub forward: Forward,
}

impl Batch {
    /// A whole step, for a worker that trains alone.
    pub fn whole(step: u64, players: usize, shards: Vec<Windows>) -> Self {
        let total_shards = shards.len();
        let total_games = count_games(&shards);
        let info = BatchInfo {
            step,
            players,
            shards: 0..total_shards,
            total_shards,
            games: 0..total_games,
            total_games,
            ..BatchInfo::default()
        };
        Self { info, shards, vectors: PlayerVectors::default() }
    }
}

pub fn count_games(shards: &[Windows]) -> usize {
    shards.iter().map(|windows| windows.lengths().len()).sum()
}

pub fn count_moves(shards: &[Windows]) -> usize {
    shards.iter().map(|windows| windows.turns().len()).sum()
}
