//! Gradient accumulation: how one worker adds up its own passes.

use std::sync::Arc;

use anyhow::Result;
use chessprint_nn::{Backend, Gradients, gpu::AllReduce};
use rayon::prelude::*;

use crate::{batch::StagedBatch, exchange::tree};

pub struct GradientAccumulator<'a> {
    pub batch: &'a StagedBatch,
    pub backend: Backend,
    /// On the CPU. A GPU runs one pass at a time.
    pub max_parallel_passes: usize,
    /// The GPUs whose all-reduce may begin during the last backward pass.
    pub gpu_team: Option<Arc<dyn AllReduce>>,
}

impl GradientAccumulator<'_> {
    /// This worker's input to the all-reduce: the sum of each of its subtrees, or on a GPU one sum of all its passes.
    ///
    /// `zeros` makes an empty sum, and `add_pass` adds the gradients of the pass with some index to one.
    pub fn local_sums(
        &self,
        zeros: impl Fn() -> Result<Gradients> + Sync,
        add_pass: impl Fn(usize, &mut Gradients) -> Result<()> + Sync,
    ) -> Result<Vec<Gradients>> {
        if self.backend.gpu().is_some() {
            Ok(vec![self.sum_in_place(zeros()?, add_pass)?])
        } else {
            self.sum_subtrees(zeros, add_pass)
        }
    }

    fn sum_in_place(
        &self,
        mut gradients: Gradients,
        add_pass: impl Fn(usize, &mut Gradients) -> Result<()>,
    ) -> Result<Gradients> {
        let passes = self.batch.passes.len();
        for index in 0..passes {
            let is_last = index + 1 == passes;
            if is_last && let Some(team) = &self.gpu_team {
                gradients.all_reduce_during_backward(team.clone());
            }
            add_pass(index, &mut gradients)?;
        }
        Ok(gradients)
    }

    fn sum_subtrees(
        &self,
        zeros: impl Fn() -> Result<Gradients> + Sync,
        add_pass: impl Fn(usize, &mut Gradients) -> Result<()> + Sync,
    ) -> Result<Vec<Gradients>> {
        let StagedBatch { info, passes } = self.batch;
        let shard_gradients = |shard: usize| {
            let mut gradients = zeros()?;
            add_pass(shard - info.shards.start, &mut gradients)?;
            Ok(gradients)
        };
        // Subtrees run in parallel only if all the passes may run at once.
        let subtrees_per_job = if passes.len() <= self.max_parallel_passes { 1 } else { usize::MAX };
        tree::subtrees(&info.shards, 0..info.total_shards)
            .into_par_iter()
            .with_min_len(subtrees_per_job)
            .map(|shards| tree::sum(shards, self.max_parallel_passes, &shard_gradients, &Gradients::plus))
            .collect()
    }
}
