//! How the merge reports its progress, and learns that it is cancelled.

use std::{fs, path::PathBuf};

use chessprint_telemetry::{Cancelled, Progress, Unit};

/// The extractions are read once to find the games, and once to copy them.
const READS_OF_EXTRACTIONS: u64 = 2;
/// A pass over sorted records has no blocks of its own, so it takes this many as one.
const RECORDS_PER_BLOCK: usize = 1 << 16;

/// One bar for the whole merge, which counts the bytes of extractions that have been read.
pub fn start(extractions: &[PathBuf]) -> Progress {
    // A file that cannot be read is reported by the first pass.
    let sizes = extractions.iter().filter_map(|path| fs::metadata(path).ok()).map(|metadata| metadata.len());
    Progress::new("merge", Unit::Bytes, 0, READS_OF_EXTRACTIONS * sizes.sum::<u64>())
}

/// Lets a pass over sorted records be cancelled between blocks. Such a pass reads no extraction, so the bar stays.
pub struct CancelCheck<'a> {
    progress: &'a Progress,
    records: usize,
}

impl<'a> CancelCheck<'a> {
    pub fn new(progress: &'a Progress) -> Self {
        Self { progress, records: 0 }
    }

    /// Counts one record. At the start of each block, it fails if the job has been cancelled.
    #[inline]
    pub fn count_record(&mut self) -> Result<(), Cancelled> {
        if self.records.is_multiple_of(RECORDS_PER_BLOCK) {
            self.progress.check()?;
        }
        self.records += 1;
        Ok(())
    }
}
