//! A step of the tasks in which each example has a loss of its own, so that shards need nothing of each other.

use anyhow::Result;
use chessprint_nn::{Gradients, Parameters, Recording, Tape};
use chessprint_telemetry::phase;

use super::{
    accumulate::GradientAccumulator,
    output::{BatchMetrics, StepOutput},
};
use crate::{batch::StagedBatch, exchange::Exchange};

/// With more passes under way than threads, a thread that finishes early finds other work.
const PARALLEL_PASSES_PER_THREAD: usize = 2;

pub fn forward_backward(
    parameters: &Parameters,
    batch: &StagedBatch,
    exchange: &mut dyn Exchange,
) -> Result<StepOutput> {
    let backend = parameters.backend();
    // A pass gives four sums. The first is the objective, and the others are only reported.
    let grad_sums = backend.tensor(vec![1.0 / batch.info.total_games as f32, 0.0, 0.0, 0.0], &[4])?;
    let add_pass = |index: usize, gradients: &mut Gradients| {
        let recording = Recording::new(backend);
        let sums = (batch.passes[index].forward)(recording.tape())?;
        gradients.add_totals(&sums.to_tensor()?)?;
        recording.backward(&sums, &grad_sums, gradients)
    };
    let accumulator = GradientAccumulator {
        batch,
        backend,
        max_parallel_passes: PARALLEL_PASSES_PER_THREAD * rayon::current_num_threads(),
        gpu_team: exchange.gpu_team(),
    };
    let local_sums = phase!("backward", accumulator.local_sums(|| Gradients::zeros(parameters), add_pass))?;
    let gradients = phase!("reduce", exchange.all_reduce(local_sums, &batch.info))?;
    Ok(StepOutput { gradients, metrics: None })
}

pub fn validate(
    parameters: &Parameters,
    batch: &StagedBatch,
    exchange: &mut dyn Exchange,
) -> Result<BatchMetrics> {
    let backend = parameters.backend();
    let add_pass = |index: usize, totals: &mut Gradients| {
        let sums = (batch.passes[index].forward)(&Tape::forward_only(backend))?;
        totals.add_totals(&sums.to_tensor()?)
    };
    let accumulator = GradientAccumulator { batch, backend, max_parallel_passes: usize::MAX, gpu_team: None };
    let local_sums = accumulator.local_sums(|| Gradients::of_totals(backend), add_pass)?;
    BatchMetrics::from_totals(&exchange.all_reduce(local_sums, &batch.info)?)
}
