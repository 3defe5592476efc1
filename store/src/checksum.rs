//! XXH3 checksums of stored data.

use std::io::{self, Write};

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// A 64-bit checksum in hexadecimal. It detects damage, not forgery.
pub fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

/// A writer that takes the [`checksum`] of what passes through it.
pub struct Checksummed<W> {
    inner: W,
    hasher: Xxh3,
}

impl<W> Checksummed<W> {
    /// Wraps `inner`.
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: Xxh3::new() }
    }

    /// The inner writer, and the checksum.
    pub fn finish(self) -> (W, String) {
        (self.inner, format!("{:016x}", self.hasher.digest()))
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
