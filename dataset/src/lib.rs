//! Reading games: sources, PGN, and the Arrow dataset.
//!
//! [`Source::resolve`] turns arguments into files of games, [`scan()`] reads them on every core, and
//! [`pgn`] parses each game. [`DatasetWriter`] stores the games that were selected, for [`Dataset`] to read.

mod arrow;
mod encoding;
mod forgotten;
pub mod pgn;
mod read;
mod resolve;
pub mod simulate;
mod source;
mod split;
mod stamp;
mod table;

pub use arrow::{
    Dataset, DatasetSource, DatasetWriter, GameFile, GameMetadata, GameRow, GameRows, MANIFEST, Manifest,
    Player, Removal, Seat, StoredGame, ipc,
};
pub use encoding::decode_text;
pub use forgotten::Forgotten;
pub use read::{DamagedSource, ScanEvent, TooLarge, pack_frames, scan, scan_tags};
pub use source::{Fetch, FetchedFile, RequestTurns, Source};
pub use split::Split;
