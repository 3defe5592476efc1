//! The owner of a run: decides who works, plans the batches, records the steps, and keeps the checkpoints.
//!
//! Workers call the gRPC `service`. It asks the `planner` for batches, and passes all else through the `dispatcher`
//! to the state `machine`, whose effects go to the `run_writer` and to the run's `status`.

mod assets;
mod coordinator;
mod dispatcher;
mod downloads;
mod machine;
mod planner;
mod preparation;
mod resume;
mod run_folder;
mod run_writer;
mod sampler;
mod service;
#[cfg(test)]
mod simulation;
mod status;
mod write_request;

pub use assets::AssetMaker;
pub use coordinator::{Coordinator, Ending, RunSpec};
pub use dispatcher::RunObserver;
pub use planner::Planner;
pub use preparation::{GameSplit, SplitMaker};
pub use sampler::{SamplingIndex, fitting_plans, held_out};
pub use status::StoredStatus;
