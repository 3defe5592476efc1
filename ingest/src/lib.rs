//! From sources to a dataset in four stages, and the service that streams that dataset to workers.
//!
//! The stages are `census`, `selection`, `extraction` and `merge`. [`Ingest`] runs them, and skips those whose
//! results are already saved.

mod census;
mod dataset_sources;
mod draft;
mod exclusion_list;
mod extraction;
mod funnel;
mod merge;
mod name_policy;
mod selection;
pub mod service;
mod split_cache;
mod stage_file;
mod stage_store;
mod stages;
mod version_1;
mod windows;

pub use funnel::Funnel;
pub use merge::IngestSummary;
pub use name_policy::NamePolicy;
pub use stage_store::remove_stages;
pub use stages::Ingest;
pub use windows::windows;
