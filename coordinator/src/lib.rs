//! The owner of a run: decides who works, plans the batches, records the steps, and keeps the checkpoints.

mod assets;
mod board;
mod bottleneck;
mod hub;
mod ledger;
mod machine;
mod page;
mod planner;
mod resume;
mod run;
mod sampler;
mod service;
#[cfg(test)]
mod simulation;

pub use hub::RunObserver;
pub use resume::{AssetMaker, RunSpec};
pub use run::{Coordinator, Ending};
pub use sampler::{SamplingIndex, fitting_plans};
