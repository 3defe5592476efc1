//! The worker: tasks, the loop that runs them, and optimisers.

mod bench;
mod feed;
mod memory;
mod optimiser;
mod style;
mod task;
mod trainer;
mod tree;
mod worker;

pub use bench::{Bench, Timing};
pub use task::Batch;
pub use trainer::Trainer;
pub use worker::work;
