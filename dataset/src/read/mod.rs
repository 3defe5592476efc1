//! From a source's bytes to its games, on every core.
//!
//! One thread unpacks each source (`container`, `frames`, `text`, `json`) and cuts it into chunks of PGN.
//! Each `worker` moves its chunk's ends to the boundaries between games (`stitch`) and processes the
//! games. [`scan()`] connects the threads, and hands the results to the caller in order.

mod chunk;
mod container;
mod error;
mod frames;
mod json;
mod lichess_json;
mod peek;
mod scan;
mod stitch;
mod text;
mod worker;

pub(crate) use container::probe;
pub(crate) use error::NoGames;
pub use frames::pack_frames;
pub use scan::{ScanEvent, scan};
