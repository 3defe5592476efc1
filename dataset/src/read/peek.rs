//! Looking at the first bytes of a stream without consuming them.

use std::io::{self, Read};

/// A reader whose first bytes have been read ahead. Reading it still starts at the first byte, and an
/// error met while reading ahead is returned at the place where it happened.
pub(super) struct PeekReader<R> {
    head: io::Cursor<Vec<u8>>,
    error: Option<io::Error>,
    rest: R,
}

impl<R: Read> PeekReader<R> {
    /// Reads up to `length` bytes ahead.
    pub fn new(mut input: R, length: usize) -> Self {
        let mut head = Vec::new();
        let error = input.by_ref().take(length as u64).read_to_end(&mut head).err();
        Self { head: io::Cursor::new(head), error, rest: input }
    }

    /// The bytes that were read ahead.
    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }

    /// Whether the head is short because reading failed.
    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }
}

impl<R: Read> Read for PeekReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.head.read(buffer)?;
        if length > 0 {
            return Ok(length);
        }
        match self.error.take() {
            Some(error) => Err(error),
            None => self.rest.read(buffer),
        }
    }
}
