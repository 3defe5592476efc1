//! The owner of a run: plans its batches, records its steps, and keeps its checkpoints.

mod ledger;
mod planner;
mod resume;
mod service;

pub use ledger::Ending;
pub use resume::Job;
pub use service::Coordinator;
