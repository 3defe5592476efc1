//! A bound on the memory that one row of CSV or one game in JSON can take.

use std::{
    cell::Cell,
    io::{self, Read},
};

use crate::pgn::MAX_GAME;

/// With analysis, a game in JSON is several times as long as its PGN.
const MAX_RECORD_BYTES: usize = 8 * MAX_GAME;

/// Counts the bytes that have been read for the current record.
#[derive(Default)]
pub(super) struct RecordLimit {
    bytes: Cell<usize>,
}

impl RecordLimit {
    /// A reader that fails once a record is too long.
    pub fn reader<R: Read>(&self, input: R) -> impl Read {
        LimitedReader { input, limit: self }
    }

    pub fn start_next_record(&self) {
        self.bytes.set(0);
    }
}

struct LimitedReader<'a, R> {
    input: R,
    limit: &'a RecordLimit,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.limit.bytes.update(|bytes| bytes + length);
        if self.limit.bytes.get() > MAX_RECORD_BYTES {
            return Err(io::Error::other("a game is longer than 8 MiB"));
        }
        Ok(length)
    }
}
