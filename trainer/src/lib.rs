//! The worker: tasks, the loop that runs them, and the exchange of gradients.

mod bench;
mod exchange;
mod feed;
mod link;
mod memory;
mod moves;
mod outcome;
mod patience;
mod saver;
mod shift;
mod style;
mod supervised;
mod task;
mod term;
mod trainer;
mod tree;
mod worker;

pub use bench::{Bench, PartTiming};
pub use exchange::SingleWorker;
pub use task::{Assets, Batch, Staged, blank_assets};
pub use trainer::{Stager, Trainer};
pub use worker::{Worker, WorkerExit, worker_name};
