//! Reading games: sources, PGN, and the Arrow dataset.

mod arrow;
pub mod pgn;
mod read;
pub mod simulate;
mod source;

pub use arrow::{Dataset, DatasetWriter, GameFacts, GameRows, MANIFEST, Manifest, Player, Seat, ipc};
pub use read::{ScanEvent, decode_text, pack_frames, scan};
pub use source::{Fetch, Fetched, Source};
