//! From a source's bytes to its games, on every core.

mod container;
mod frames;
mod json;
mod piece;
mod scan;
mod stitch;
mod text;

pub(crate) use container::{NoGames, probe};
pub use frames::pack_frames;
pub use scan::{ScanEvent, scan};
pub use text::decode_text;
