//! What workers do together in a step.

mod mailbox;
mod mesh;
#[cfg(feature = "nccl")]
mod nccl;

use std::sync::Arc;

use anyhow::{Context, Result};
use candle_core::Tensor;
use chessprint_nn::{Backend, Gradients, gpu::AllReduce};

pub use self::{mailbox::Mailbox, mesh::Mesh};
use crate::task::StepShare;

/// Every worker of a step makes the same calls, and gets the same answers.
pub trait Exchange {
    /// From this worker's rows, (its games, width), to (all the games, width).
    fn gather(&mut self, own: Tensor, share: &StepShare, backend: Backend) -> Result<Tensor>;

    /// The sum over all shards. `own` has the sum of each of this worker's [subtrees](crate::tree::subtrees),
    /// or where the order does not matter a single sum.
    fn sum(&mut self, own: Vec<Gradients>, share: &StepShare) -> Result<Gradients>;

    /// If the sum is made between GPUs, their team, so that it can begin during the backward pass.
    fn gpu_team(&self) -> Option<Arc<dyn AllReduce>> {
        None
    }
}

/// For a worker that has every shard.
pub struct SingleWorker;

impl Exchange for SingleWorker {
    fn gather(&mut self, own: Tensor, _: &StepShare, _: Backend) -> Result<Tensor> {
        Ok(own)
    }

    fn sum(&mut self, mut own: Vec<Gradients>, _: &StepShare) -> Result<Gradients> {
        own.pop().context("a step has no shards")
    }
}
