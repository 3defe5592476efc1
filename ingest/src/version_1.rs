//! Format version 1 misread some clocks, dates and ids, so the same sources may now give another dataset.

use chessprint_dataset::MANIFEST;
use chessprint_store::{Location, file};
use serde::{Deserialize, de::IgnoredAny};

use crate::merge::IngestSummary;

/// What the manifest of such a dataset says that it was made from.
#[derive(Deserialize)]
pub struct Version1Dataset {
    /// Every later version has it.
    written_by: Option<IgnoredAny>,
    pub fingerprint: String,
    pub sources: Vec<String>,
    pub criteria: String,
    pub counts: IngestSummary,
}

impl Version1Dataset {
    /// `None` unless `folder` holds one whose manifest can be read.
    pub fn find(folder: &Location) -> Option<Self> {
        file::read_json::<Self>(&folder.join(MANIFEST)).ok().filter(|dataset| dataset.written_by.is_none())
    }
}
