//! The units of work that a source is cut into.

use std::sync::Arc;

use anyhow::Result;

use super::row_group::RowGroupSlice;
use crate::{arrow::DatasetSource, pgn::LOOKAHEAD, table::TextRows};

/// Bytes of text in a chunk, unless it is a zstd frame.
pub(super) const CHUNK_BYTES: usize = 2 << 20;
/// Room in front of a chunk's text for the unfinished game before it, which saves copying the chunk.
const HEADROOM: usize = 2 * LOOKAHEAD;

/// How much of each game a scan looks at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    /// Its players, ratings, result, date and speed.
    Tags,
    Everything,
}

/// A unit of work. A chunk of PGN may start and end in the middle of a game.
pub(super) enum Chunk {
    /// PGN.
    Text(TextBuffer),
    /// One zstd frame of PGN, still compressed, from `offset` in its file.
    Frame { bytes: Vec<u8>, offset: u64 },
    /// Rows of CSV or JSON.
    Rows(TextRows),
    /// Rows of Parquet, still encoded.
    Parquet(RowGroupSlice),
    /// The file of a dataset's games with this index, not yet read.
    Stored { dataset: Arc<DatasetSource>, index: usize },
    /// A file, or a member of an archive, ends here.
    End { offset: u64 },
    /// Input is missing here.
    Gap { cause: String },
}

/// Takes chunks in order. An error stops the reading.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Chunk) -> Result<()>;

/// Bytes of PGN that can grow cheaply at the front.
pub(super) struct TextBuffer {
    /// The unused headroom, and then the text. Append to it to add text.
    pub storage: Vec<u8>,
    /// Where the text starts in `storage`.
    start: usize,
}

impl TextBuffer {
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    pub fn with_capacity(capacity: usize) -> Self {
        let mut storage = Vec::with_capacity(HEADROOM + capacity);
        storage.resize(HEADROOM, 0);
        Self { storage, start: HEADROOM }
    }

    pub fn clear(&mut self) {
        self.storage.resize(HEADROOM, 0);
        self.start = HEADROOM;
    }

    /// Keeps the first `length` bytes of the text.
    pub fn truncate(&mut self, length: usize) {
        self.storage.truncate(self.start + length);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.storage[self.start..]
    }

    pub fn prepend(&mut self, front: &[u8]) {
        if let Some(start) = self.start.checked_sub(front.len()) {
            self.storage[start..self.start].copy_from_slice(front);
            self.start = start;
        } else {
            self.storage.splice(..self.start, front.iter().copied());
            self.start = 0;
        }
    }
}
