//! The worker: tasks, the loop that runs them, optimisers, and the exchange of gradients.

mod bench;
mod exchange;
mod feed;
mod link;
mod memory;
mod optimiser;
mod saver;
mod shift;
mod style;
mod task;
mod term;
mod trainer;
mod tree;
mod worker;

pub use bench::{Bench, Timing};
pub use exchange::Alone;
pub use task::{Batch, Staged};
pub use trainer::{Stager, Trainer};
pub use worker::{Departure, Worker, worker_name};
