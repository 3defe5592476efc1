//! The owner of a run: decides who works, plans the batches, records the steps, and keeps the checkpoints.

mod board;
mod bottleneck;
mod finish;
mod hub;
mod ledger;
mod machine;
mod page;
mod planner;
mod resume;
mod run;
mod service;
#[cfg(test)]
mod simulation;

pub use finish::finish_plans;
pub use hub::Observer;
pub use resume::Job;
pub use run::{Coordinator, Ending};
