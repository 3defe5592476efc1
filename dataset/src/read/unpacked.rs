//! A bound on what a compressed source may unpack to.

use std::{
    cell::Cell,
    io::{self, Read},
};

use chessprint_config::InputLimits;

use super::error::TooLarge;

/// Counts the bytes at each depth of one source, through all the members of an archive.
pub(super) struct UnpackedBytes {
    limit_mib: u64,
    by_depth: Vec<Cell<u64>>,
}

impl UnpackedBytes {
    pub fn new(limits: Option<InputLimits>, max_depth: u8) -> Self {
        Self {
            limit_mib: limits.map_or(u64::MAX, |limits| limits.unpacked_mib),
            by_depth: vec![Cell::new(0); usize::from(max_depth) + 1],
        }
    }

    /// A reader that fails past the limit. The decoders above it change its error, so [`check`](Self::check) tells why.
    pub fn reader<R: Read>(&self, input: R, depth: u8) -> impl Read {
        CountedReader { input, counts: self, depth }
    }

    pub fn add(&self, bytes: u64, depth: u8) -> Result<(), TooLarge> {
        self.by_depth[usize::from(depth)].update(|sum| sum.saturating_add(bytes));
        self.check()
    }

    pub fn check(&self) -> Result<(), TooLarge> {
        if self.by_depth.iter().any(|bytes| bytes.get().div_ceil(1 << 20) > self.limit_mib) {
            return Err(TooLarge(format!("the games unpack to more than {} MiB", self.limit_mib)));
        }
        Ok(())
    }
}

struct CountedReader<'a, R> {
    input: R,
    counts: &'a UnpackedBytes,
    depth: u8,
}

impl<R: Read> Read for CountedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.counts.add(length as u64, self.depth).map_err(io::Error::other)?;
        Ok(length)
    }
}
