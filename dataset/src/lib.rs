//! Reading games: sources, PGN, and the Arrow dataset.

mod arrow;
mod encoding;
pub mod pgn;
mod read;
pub mod simulate;
mod source;

pub use arrow::{Dataset, DatasetWriter, GameFacts, GameRows, MANIFEST, Manifest, Player, Seat, ipc};
pub use encoding::decode_text;
pub use read::{ScanEvent, pack_frames, scan};
pub use source::{Fetch, Fetched, Source};
