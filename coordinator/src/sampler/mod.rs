//! Which games make up each step: for every task, a pure function of counts, the settings and the step.

mod batch;
mod fitting;
mod interface;
mod moves;
mod outcome;
mod pool;
mod split;
mod style;

use anyhow::Result;
use chessprint_config::{Settings, Task};

pub use self::{
    batch::shards_of_examples,
    fitting::fitting_plans,
    interface::{Sampler, SamplingIndex},
    split::held_out,
};
use self::{moves::MovesSampler, outcome::OutcomeSampler, style::StyleSampler};

/// The sampler of the settings' task. `held_out` are the players who are kept out of training, sorted.
pub fn for_task(index: SamplingIndex, held_out: &[u32], settings: &Settings) -> Result<Box<dyn Sampler>> {
    Ok(match settings.task {
        Task::Style => Box::new(StyleSampler::new(&index.counts, held_out, settings)?),
        Task::Moves => {
            Box::new(MovesSampler::new(&index.counts, held_out, &settings.train, &settings.batch)?)
        }
        Task::Outcome => Box::new(OutcomeSampler::new(index, &settings.model.outcome, &settings.batch)?),
    })
}
