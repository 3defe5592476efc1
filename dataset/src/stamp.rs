//! The cheap sign that a file has changed.

use std::{fs::Metadata, time::SystemTime};

/// A file's size and time of modification.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FileStamp {
    length: u64,
    modified: Option<SystemTime>,
}

impl FileStamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self { length: metadata.len(), modified: metadata.modified().ok() }
    }
}
