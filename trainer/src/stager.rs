//! Encoding a batch and putting it on the device, which is done ahead of its step.

use std::{slice::Chunks, sync::Arc};

use anyhow::Result;
use chessprint_config::Settings;
use chessprint_games::Windows;
use chessprint_nn::device::if_out_of_memory;
use chessprint_store::Seed;
use chessprint_telemetry::traces;

use crate::{
    batch::{Batch, Pass, StagedBatch, count_games, count_moves},
    tasks::Task,
};

/// What to tell the user when a pass does not fit on the GPU.
pub const SMALLER_PASSES_ADVICE: &str =
    "set runtime.shards_per_pass below this worker's share of batch.shards, or add workers";

/// Prepares batches for a trainer, on any thread.
#[derive(Clone)]
pub struct Stager {
    task: Arc<dyn Task>,
    /// For dropout and the other randomness in a training step.
    noise_seed: Seed,
    shards_per_pass: usize,
}

impl Stager {
    pub(crate) fn new(task: Arc<dyn Task>, settings: &Settings) -> Self {
        let shards_per_pass = if task.parameters().backend().gpu().is_none() {
            1
        } else if settings.runtime.shards_per_pass == 0 {
            // A team that is short of workers then needs no more memory than the full one.
            settings.batch.shards.div_ceil(settings.runtime.workers)
        } else {
            settings.runtime.shards_per_pass
        };
        Self { task, noise_seed: Seed(settings.train.seed).of("noise"), shards_per_pass }
    }

    /// The shards of each pass.
    pub(crate) fn split_into_passes<'a>(&self, batch: &'a Batch) -> Chunks<'a, Windows> {
        batch.shards.chunks(self.shards_per_pass)
    }

    /// Encodes a batch and uploads it to the device.
    pub fn stage(&self, batch: &Batch) -> Result<StagedBatch> {
        let info = batch.info.clone();
        let _span = traces::under(&info.trace, tracing::trace_span!("stage")).entered();
        let step_seed = self.noise_seed.at(info.step);
        let shard_seeds: Vec<_> = info.shards.clone().map(|shard| step_seed.at(shard as u64)).collect();

        let mut passes = Vec::new();
        for (shards, seeds) in self.split_into_passes(batch).zip(shard_seeds.chunks(self.shards_per_pass)) {
            let noise = if info.is_validation { None } else { Some(seeds) };
            let forward =
                self.task.stage(batch, shards, noise).map_err(if_out_of_memory(SMALLER_PASSES_ADVICE))?;
            passes.push(Pass { games: count_games(shards), moves: count_moves(shards), forward });
        }
        Ok(StagedBatch { info, passes })
    }
}
