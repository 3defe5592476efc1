//! The dataset: three tables of Arrow IPC files, and a manifest. docs/formats.md lists the columns.

mod dataset;
mod games;
pub mod ipc;
mod players;
mod seats;
mod table;
mod writer;

pub use dataset::{Dataset, MANIFEST, Manifest};
pub use games::{GameFacts, GameRows};
pub use players::Player;
pub use seats::Seat;
pub use table::Part;
pub use writer::DatasetWriter;
