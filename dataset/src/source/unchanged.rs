//! Readers that fail if their source is not as it was when the job began.

use std::{
    fs::File,
    io::{self, Read},
    sync::{Arc, OnceLock},
};

use xxhash_rust::xxh3::Xxh3;

use crate::stamp::FileStamp;

/// What messages say of such a source.
pub(super) const CHANGED: &str = "it changed while it was being read";

/// A local file, of which no byte is passed on once its stamp has changed.
pub(super) struct StampedReader {
    pub file: File,
    pub stamp: FileStamp,
}

impl Read for StampedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        if FileStamp::of(&self.file.metadata()?) != self.stamp {
            return Err(io::Error::other(CHANGED));
        }
        Ok(length)
    }
}

/// Ends in an error if an earlier pass over the source read other bytes. That shows changes which leave a file's stamp
/// or a server's headers as they were.
pub(super) struct RepeatedReader {
    input: Box<dyn Read>,
    hasher: Xxh3,
    /// The checksum of the first pass that reached the end.
    first_pass: Arc<OnceLock<u64>>,
}

impl RepeatedReader {
    pub fn new(input: Box<dyn Read>, first_pass: Arc<OnceLock<u64>>) -> Self {
        Self { input, hasher: Xxh3::new(), first_pass }
    }
}

impl Read for RepeatedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        let is_at_end = length == 0 && !buffer.is_empty();
        if is_at_end {
            let checksum = self.hasher.digest();
            if *self.first_pass.get_or_init(|| checksum) != checksum {
                return Err(io::Error::other(CHANGED));
            }
        }
        Ok(length)
    }
}
