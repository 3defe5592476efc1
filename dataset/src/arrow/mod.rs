//! The dataset: three tables of Arrow IPC files, and a manifest. docs/formats.md lists the columns.

mod checked_file;
mod game_file;
mod game_rows;
mod games;
pub mod ipc;
mod manifest;
mod players;
mod reader;
mod removal;
mod seats;
mod source;
mod stored_columns;
mod table;
mod writer;

pub use game_file::{GameFile, GameRow};
pub use game_rows::{GameMetadata, GameRows};
pub use games::StoredGame;
pub use manifest::{MANIFEST, Manifest};
pub use players::Player;
pub use reader::Dataset;
pub use removal::Removal;
pub use seats::Seat;
pub use source::DatasetSource;
pub use writer::DatasetWriter;
