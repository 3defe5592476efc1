//! Fitting a step into memory. The choices here change time and memory, never a result.

use anyhow::Result;
use chessprint_config::{OptimiserKind, Settings, misuse};
use chessprint_models::StyleModel;
use chessprint_telemetry::{bytes, limits};

use crate::{batch::Pass, footprint::moments_per_weight};

/// The fraction of the budget that is planned with. The rest is for buffers and the allocator's slack.
const USABLE_FRACTION: f64 = 0.7;
const BYTES_PER_GIB: f64 = (1 << 30) as f64;

/// What `runtime.memory_gib` leaves for a step on the CPU.
#[derive(Clone, Copy)]
pub struct MemoryBudget {
    memory_gib: f64,
    optimiser: OptimiserKind,
}

impl MemoryBudget {
    pub fn new(settings: &Settings) -> Self {
        Self { memory_gib: settings.runtime.memory_gib, optimiser: settings.optimiser.kind }
    }

    /// How many f32 values fit beside so many weights and their optimiser's state.
    fn values_beside(self, weights: usize) -> usize {
        let usable = (self.memory_gib * USABLE_FRACTION * BYTES_PER_GIB) as usize / size_of::<f32>();
        usable.saturating_sub(weights * (1 + moments_per_weight(self.optimiser)))
    }

    /// How many of its `shards` a step can take forward and backward at once, if each keeps so many `activations`.
    pub fn parallel_passes(self, weights: usize, activations: usize, shards: usize) -> usize {
        StepSize { gradients: weights, activations, shards }.parallel_passes(self.values_beside(weights))
    }
}

/// How one step of the style task is run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryPlan {
    /// Activation checkpointing: embed without keeping activations, and embed each pass again just before its
    /// backward pass.
    pub recomputes: bool,
    /// The most passes that go backward at once. The operations inside each still use every core.
    pub max_parallel_passes: usize,
}

/// What a step needs. Sizes are counts of f32 values.
struct StepSize {
    /// In one set of gradients.
    gradients: usize,
    /// Kept by the largest shard for its backward pass.
    activations: usize,
    shards: usize,
}

impl StepSize {
    /// One partial sum waits at each level of the tree.
    fn free_beside_partial_sums(&self, budget: usize) -> usize {
        budget.saturating_sub(self.gradients * self.shards.max(1).ilog2() as usize)
    }

    /// How many passes fit at once, each with its activations and its gradients. It is at least one.
    fn parallel_passes(&self, budget: usize) -> usize {
        (self.free_beside_partial_sums(budget) / (self.gradients + self.activations).max(1)).max(1)
    }
}

impl MemoryPlan {
    /// On the CPU, a plan within the budget; it fails if the machine cannot hold one shard. A GPU holds one pass at a time.
    pub fn new(model: &StyleModel, passes: &[Pass], budget: MemoryBudget) -> Result<Self> {
        if model.parameters.backend().gpu().is_some() {
            return Ok(Self { recomputes: passes.len() > 1, max_parallel_passes: 1 });
        }
        let most_moves = passes.iter().map(|pass| pass.moves).max().unwrap_or(0);
        let activations = most_moves * model.network.cost().activations;
        let shard_bytes = (activations * size_of::<f32>()) as u64;
        if shard_bytes > limits::memory_bytes() {
            misuse!(
                "one shard needs about {} of memory, and there is {}: raise batch.shards",
                bytes(shard_bytes),
                bytes(limits::memory_bytes())
            );
        }
        let weights = model.parameters.value_count();
        let size = StepSize { gradients: weights, activations, shards: passes.len() };
        Ok(Self::within(budget.values_beside(weights), size))
    }

    /// `budget` is a count of f32 values.
    fn within(budget: usize, size: StepSize) -> Self {
        let free = size.free_beside_partial_sums(budget);
        if let Some(free_beside_activations) = free.checked_sub(size.shards * size.activations)
            && free_beside_activations >= size.gradients
        {
            return Self { recomputes: false, max_parallel_passes: free_beside_activations / size.gradients };
        }
        Self { recomputes: true, max_parallel_passes: size.parallel_passes(budget) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recomputation_is_only_for_want_of_memory() {
        let plan =
            |budget| MemoryPlan::within(budget, StepSize { gradients: 10, activations: 100, shards: 8 });
        assert_eq!(plan(870), MemoryPlan { recomputes: false, max_parallel_passes: 4 });
        assert_eq!(plan(839), MemoryPlan { recomputes: true, max_parallel_passes: 7 });
        assert_eq!(plan(0), MemoryPlan { recomputes: true, max_parallel_passes: 1 });
    }
}
