//! The collective operations that a task may call, whatever carries them.

use std::sync::Arc;

use anyhow::{Context, Result};
use candle_core::Tensor;
use chessprint_nn::{Backend, Gradients, gpu::AllReduce};

use crate::batch::BatchInfo;

/// Every worker of a step makes the same calls, and gets the same answers.
pub trait Exchange {
    /// From this worker's rows, (its games, width), to everyone's, (all the games, width).
    fn all_gather(&mut self, local_rows: Tensor, info: &BatchInfo, backend: Backend) -> Result<Tensor>;

    /// The sum over all shards. `local_sums` has the sum of each of this worker's [subtrees](super::tree::subtrees),
    /// or a single sum where the order does not matter.
    fn all_reduce(&mut self, local_sums: Vec<Gradients>, info: &BatchInfo) -> Result<Gradients>;

    /// If the all-reduce runs between GPUs, their team, so that it can begin during the backward pass.
    fn gpu_team(&self) -> Option<Arc<dyn AllReduce>> {
        None
    }
}

/// The exchange of a worker that has every shard.
pub struct SingleWorker;

impl Exchange for SingleWorker {
    fn all_gather(&mut self, local_rows: Tensor, _: &BatchInfo, _: Backend) -> Result<Tensor> {
        Ok(local_rows)
    }

    fn all_reduce(&mut self, mut local_sums: Vec<Gradients>, _: &BatchInfo) -> Result<Gradients> {
        local_sums.pop().context("a step has no shards")
    }
}
