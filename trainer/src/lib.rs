//! The worker: tasks, the loop that runs them, and optimisers.

mod feed;
mod optimiser;
mod style;
mod task;
mod trainer;
mod tree;
mod worker;

pub use task::Batch;
pub use trainer::Trainer;
pub use worker::work;
