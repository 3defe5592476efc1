//! How a run is doing: for the live page, the `status` command, the metrics and the log.

mod bottleneck;
mod curve;
mod members;
mod pace;
pub mod page;
mod preparing;
mod stored;
mod timeline;
mod tracker;

pub use self::{
    stored::StoredStatus,
    tracker::{RunFacts, StatusTracker},
};
pub use preparing::{PreparedPlayers, Preparing};
