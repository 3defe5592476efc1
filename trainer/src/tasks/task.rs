//! What the training loop asks of a task.

use std::collections::BTreeMap;

use anyhow::Result;
use chessprint_games::Windows;
use chessprint_models::Forward;
use chessprint_nn::Parameters;
use chessprint_store::{Array, Seed};

use super::output::{BatchMetrics, StepOutput};
use crate::{
    batch::{Batch, StagedBatch},
    exchange::Exchange,
};

/// Something to learn. The loop, the optimisers and the checkpoints are the same for every task.
///
/// If each example has a loss of its own, `PerExampleStep` takes the step and validates.
pub trait Task: Send + Sync {
    fn parameters(&self) -> &Parameters;

    /// The host's work for one pass over some `shards` of `batch`, which may be done during an earlier step. In training, `noise` has a seed for
    /// each shard.
    fn stage(&self, batch: &Batch, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward>;

    /// Computes this worker's gradients, and sums them with the others' through `exchange`. It changes no weights.
    fn forward_backward(&self, batch: &StagedBatch, exchange: &mut dyn Exchange) -> Result<StepOutput>;

    /// The loss and the accuracy over all workers' games, with no backward pass.
    fn validate(&self, batch: &StagedBatch, exchange: &mut dyn Exchange) -> Result<BatchMetrics>;

    /// The inputs and outputs of a batch that another implementation needs, to check itself against this one.
    fn export_tensors(&self, _shards: &[Windows], _batch: &StagedBatch) -> Result<BTreeMap<String, Array>> {
        Ok(BTreeMap::new())
    }

    /// Runs the post-training fitting, such as a calibration, and returns the tensors of the final model.
    fn fit_after_training(
        &self,
        _batches: &mut dyn Iterator<Item = Result<Batch>>,
    ) -> Result<BTreeMap<String, Array>> {
        self.parameters().save()
    }
}
