//! From sources to a dataset in four stages, and the service that streams that dataset to workers.

mod census;
mod extraction;
mod funnel;
mod merge;
mod roster;
mod selection;
pub mod service;
mod shelf;
mod stage_file;
mod stages;
mod windows;

pub use funnel::Funnel;
pub use merge::IngestSummary;
pub use stages::Ingest;
pub use windows::windows;
