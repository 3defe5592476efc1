//! The worker: tasks, the loop that runs them, and optimisers.

mod bench;
mod exchange;
mod feed;
mod memory;
mod optimiser;
mod style;
mod task;
mod trainer;
mod tree;
mod worker;

pub use bench::{Bench, Timing};
pub use exchange::Alone;
pub use task::{Batch, Staged};
pub use trainer::{Stager, Trainer};
pub use worker::work;
