//! What can be learnt: each task turns games into a forward pass, a loss and gradients.

mod accumulate;
mod assets;
mod memory;
mod moves;
mod outcome;
mod output;
mod per_example;
mod style;
mod task;

use std::sync::Arc;

use anyhow::Result;
use chessprint_config::{self as config, Settings};
use chessprint_models::ModelContext;
use chessprint_store::Seed;

pub use self::{
    assets::{AssetLoader, blank_assets},
    output::{BatchMetrics, StepOutput},
    style::StyleTask,
    task::Task,
};
use self::{memory::MemoryBudget, moves::MovesTask, outcome::OutcomeTask, per_example::PerExampleStep};

/// The task that the settings name, with its initial weights.
pub fn build(settings: &Settings, assets: AssetLoader<'_>, context: ModelContext) -> Result<Arc<dyn Task>> {
    let seed = Seed(settings.train.seed);
    let step = PerExampleStep::new(MemoryBudget::new(settings));
    Ok(match settings.task {
        config::Task::Style => Arc::new(StyleTask::new(settings, context)?),
        config::Task::Moves => Arc::new(MovesTask::new(settings, assets, context.backend, step)?),
        config::Task::Outcome => {
            Arc::new(OutcomeTask::new(&settings.model, seed, assets, context.backend, step)?)
        }
    })
}
