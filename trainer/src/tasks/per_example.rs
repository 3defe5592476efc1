//! A step of the tasks in which each example has a loss of its own, so that shards need nothing of each other.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use chessprint_nn::{Gradients, Parameters, Recording, Tape};
use chessprint_telemetry::phase;

use super::{
    accumulate::GradientAccumulator,
    memory::MemoryBudget,
    output::{BatchMetrics, StepOutput},
};
use crate::{batch::StagedBatch, exchange::Exchange};

/// With more passes under way than threads, a thread that finishes early finds other work.
const PARALLEL_PASSES_PER_THREAD: usize = 2;
/// Operations keep values besides their outputs, and the backward pass has gradients of them.
const VALUES_PER_OUTPUT: usize = 2;

pub struct PerExampleStep {
    budget: MemoryBudget,
    /// The most values that the operations of one pass have put out. It is 0 until a pass has been measured.
    largest_pass: AtomicUsize,
}

impl PerExampleStep {
    pub fn new(budget: MemoryBudget) -> Self {
        Self { budget, largest_pass: AtomicUsize::new(0) }
    }

    pub fn forward_backward(
        &self,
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
            self.largest_pass.fetch_max(recording.activation_values(), Ordering::Relaxed);
            gradients.add_totals(&sums.to_tensor()?)?;
            recording.backward(&sums, &grad_sums, gradients)
        };
        let accumulator = GradientAccumulator {
            batch,
            backend,
            max_parallel_passes: self.max_parallel_passes(parameters.value_count(), batch.passes.len()),
            gpu_team: exchange.gpu_team(),
        };
        let local_sums =
            phase!("backward", accumulator.local_sums(|| Gradients::zeros(parameters), add_pass))?;
        let gradients = phase!("reduce", exchange.all_reduce(local_sums, &batch.info))?;
        Ok(StepOutput { gradients, metrics: None })
    }

    pub fn validate(
        &self,
        parameters: &Parameters,
        batch: &StagedBatch,
        exchange: &mut dyn Exchange,
    ) -> Result<BatchMetrics> {
        let backend = parameters.backend();
        let add_pass = |index: usize, totals: &mut Gradients| {
            let sums = (batch.passes[index].forward)(&Tape::forward_only(backend))?;
            totals.add_totals(&sums.to_tensor()?)
        };
        let max_parallel_passes = self.max_parallel_passes(parameters.value_count(), batch.passes.len());
        let accumulator = GradientAccumulator { batch, backend, max_parallel_passes, gpu_team: None };
        let local_sums = accumulator.local_sums(|| Gradients::of_totals(backend), add_pass)?;
        BatchMetrics::from_totals(&exchange.all_reduce(local_sums, &batch.info)?)
    }

    /// The first step takes one pass at a time, and shows what a pass needs.
    fn max_parallel_passes(&self, weights: usize, passes: usize) -> usize {
        let largest_pass = self.largest_pass.load(Ordering::Relaxed);
        if largest_pass == 0 {
            return 1;
        }
        let affordable = self.budget.parallel_passes(weights, VALUES_PER_OUTPUT * largest_pass, passes);
        affordable.min(PARALLEL_PASSES_PER_THREAD * rayon::current_num_threads())
    }
}

#[cfg(test)]
mod tests {
    use chessprint_config::Settings;

    use super::*;

    #[test]
    fn fewer_passes_run_at_once_when_memory_is_short() {
        let settings = Settings::from_toml("task = 'moves'\nruntime.memory_gib = 1.0").unwrap();
        let step = PerExampleStep::new(MemoryBudget::new(&settings));
        assert_eq!(step.max_parallel_passes(1000, 8), 1);
        // Of 1 GiB, 188 million values are planned with.
        for (largest_pass, expected) in [(40_000_000, 2), (50_000_000, 1), (500_000_000, 1)] {
            step.largest_pass.store(largest_pass, Ordering::Relaxed);
            assert_eq!(step.max_parallel_passes(1000, 8), expected);
        }
    }
}
