//! From a source's bytes to its games, on every core.
//!
//! One thread unpacks each source (`container`, `archive`, `frames`, `text`, `json`, `csv`, `parquet`) and cuts it into
//! chunks of PGN or of rows. Each `worker` decodes its chunk, moves the ends of text to the boundaries between games
//! (`stitch`), and processes the games. [`scan()`] connects the threads, and hands the results to the caller in order.

mod archive;
mod chunk;
mod container;
mod csv;
mod decoded;
mod error;
mod frames;
mod json;
mod lichess_json;
mod limited;
mod other_files;
mod padding;
mod parquet;
mod peek;
mod row_group;
mod scan;
mod stitch;
mod text;
mod unpacked;
mod worker;

pub(crate) use container::probe;
pub(crate) use decoded::decoded;
pub(crate) use error::NoGames;
pub use error::{DamagedSource, TooLarge};
pub use frames::pack_frames;
pub use scan::{ScanEvent, scan, scan_tags};
