//! The worker: tasks, the loop that runs them, and the exchange of gradients.
//!
//! # Terms
//!
//! - A *shard* is a fixed piece of a step's batch. Each worker takes some consecutive shards.
//! - A *pass* is the shards that go through the network together: a micro-batch.
//! - The *team* is the workers that train together, and a *generation* lasts until the coordinator changes it.
//! - A *view* is the coordinator's message of who is in the team. The first has the *welcome*, with the settings.
//!
//! # One training step
//!
//! 1. [`Worker::work`] connects to the coordinator, and `worker/membership.rs` waits for a place in a team.
//! 2. `GenerationRunner::run` (`worker/runner.rs`) loads the weights, and is the loop over steps.
//! 3. Ahead of that loop, `BatchLoader` (`worker/loader.rs`) fetches each [`Batch`], and [`Stager::stage`] puts it
//!    on the device. That gives a `Forward` for each pass: a closure that runs the network on those inputs. The
//!    networks are in the models crate, each in its `stage` method, such as `style/compact/mod.rs`.
//! 4. [`Trainer::step`] calls `Task::forward_backward`: in `tasks/style.rs`, or for the other tasks in
//!    `tasks/per_example.rs`. For style that calls each `Forward` on a tape, gathers the team's embeddings, takes
//!    `ge2e::loss`, and runs `Recording::backward`.
//! 5. That sums this worker's gradients (`tasks/accumulate.rs`), and then the team's with `Exchange::all_reduce`
//!    (`exchange/`).
//! 6. `Trainer::update` hands the sum to [`Optimiser::step`](chessprint_nn::Optimiser::step).
//! 7. Back in the loop, the worker reports the step, and rank 0 uploads a checkpoint if one is due.

mod batch;
mod bench;
mod early_stopping;
mod exchange;
mod footprint;
mod generation;
mod stager;
mod tasks;
mod trainer;
mod windows;
mod worker;

pub use batch::{Batch, StagedBatch};
pub use bench::{Bench, PartTiming};
pub use exchange::SingleWorker;
pub use footprint::{Role, check_fits};
pub use stager::Stager;
pub use tasks::{AssetLoader, blank_assets};
pub use trainer::Trainer;
pub use windows::{REFUSALS, fetch_windows};
pub use worker::{Worker, WorkerExit, worker_name};
