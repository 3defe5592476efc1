//! Fitting a step of the style task into memory. The choices here change time and memory, never a result.

use chessprint_config::OptimiserKind;
use chessprint_models::StyleModel;

use crate::batch::Pass;

/// The fraction of the budget that is planned with. The rest is for buffers and the allocator's slack.
const USABLE_FRACTION: f64 = 0.7;
const BYTES_PER_GIB: f64 = (1 << 30) as f64;

/// How one step is run.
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

impl MemoryPlan {
    /// On the CPU, a plan within `memory_gib`. A GPU holds one pass at a time.
    pub fn new(model: &StyleModel, passes: &[Pass], optimiser: OptimiserKind, memory_gib: f64) -> Self {
        if model.parameters.backend().gpu().is_some() {
            return Self { recomputes: passes.len() > 1, max_parallel_passes: 1 };
        }
        let weights = model.parameters.value_count();
        let moments_per_weight = match optimiser {
            OptimiserKind::AdamW => 2,
            OptimiserKind::Sgd => 1,
        };
        let usable = (memory_gib * USABLE_FRACTION * BYTES_PER_GIB) as usize / size_of::<f32>();
        let budget = usable.saturating_sub(weights * (1 + moments_per_weight));

        let most_moves = passes.iter().map(|pass| pass.moves).max().unwrap_or(0);
        let activations = most_moves * model.network.cost().activations;
        Self::within(budget, StepSize { gradients: weights, activations, shards: passes.len() })
    }

    /// `budget` is a count of f32 values.
    fn within(budget: usize, StepSize { gradients, activations, shards }: StepSize) -> Self {
        // One partial sum waits at each level of the tree.
        let tree_levels = shards.max(1).ilog2() as usize;
        let free = budget.saturating_sub(gradients * tree_levels);
        if let Some(free_beside_activations) = free.checked_sub(shards * activations)
            && free_beside_activations >= gradients
        {
            return Self { recomputes: false, max_parallel_passes: free_beside_activations / gradients };
        }
        Self { recomputes: true, max_parallel_passes: (free / (gradients + activations)).max(1) }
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
