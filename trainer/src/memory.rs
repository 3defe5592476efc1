//! Fitting a step into memory. The choices here change time and memory, never a result.

use chessprint_config::{OptimiserKind, Settings};
use chessprint_models::StyleModel;

use crate::task::Pass;

/// The part of the budget that is planned with. The rest is for buffers and the allocator's slack.
const USABLE: f64 = 0.7;

/// How one step is run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Strategy {
    /// Embed without keeping activations, and embed each pass again just before its backward pass.
    pub recomputes: bool,
    /// The most passes that go backward at once. The operations inside each still use every core.
    pub width: usize,
}

impl Strategy {
    /// On the CPU, within `runtime.memory_gib`. A GPU holds one pass at a time.
    pub fn new(model: &StyleModel, passes: &[Pass], settings: &Settings) -> Self {
        if model.parameters.backend().gpu().is_some() {
            return Self { recomputes: passes.len() > 1, width: 1 };
        }
        let weights = model.parameters.value_count();
        let moments = if settings.optimiser.kind == OptimiserKind::AdamW { 2 } else { 1 };
        let moves = passes.iter().map(|pass| pass.moves).max().unwrap_or(0);
        let budget = (settings.runtime.memory_gib * USABLE * f64::from(1 << 30)) as usize / size_of::<f32>();
        Self::within(
            budget.saturating_sub(weights * (1 + moments)),
            weights,
            moves * model.network.cost().activations,
            passes.len(),
        )
    }

    /// `budget`, one set of `gradients` and one shard's `activations` are counts of values.
    fn within(budget: usize, gradients: usize, activations: usize, shards: usize) -> Self {
        // One partial sum waits at each level of the tree.
        let free = budget.saturating_sub(gradients * shards.max(1).ilog2() as usize);
        match free.checked_sub(shards * activations).map(|left| left / gradients) {
            Some(width @ 1..) => Self { recomputes: false, width },
            _ => Self { recomputes: true, width: (free / (gradients + activations)).max(1) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recomputation_is_only_for_want_of_memory() {
        let strategy = |budget| Strategy::within(budget, 10, 100, 8);
        assert_eq!(strategy(870), Strategy { recomputes: false, width: 4 });
        assert_eq!(strategy(839), Strategy { recomputes: true, width: 7 });
        assert_eq!(strategy(0), Strategy { recomputes: true, width: 1 });
    }
}
