use std::io::{self, Read};

use anyhow::Result;

use crate::pgn::LOOKAHEAD;

/// Room in front of a piece's text for the unfinished game before it, which saves copying the piece.
const HEADROOM: usize = 2 * LOOKAHEAD;

/// A unit of work. Pieces cut games anywhere.
pub(super) enum Piece {
    /// PGN.
    Text(Text),
    /// One zstd frame of PGN, still compressed, from `offset` in its file.
    Frame { bytes: Vec<u8>, offset: u64 },
    /// A file, or a member of an archive, ends here.
    End { offset: u64 },
    /// Input is missing here, for this reason.
    Gap(String),
}

/// Takes pieces in order. An error stops the reading.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Piece) -> Result<()>;

/// Bytes of PGN that can grow cheaply at the front.
pub(super) struct Text {
    pub buffer: Vec<u8>,
    start: usize,
}

impl Text {
    pub fn with_capacity(capacity: usize) -> Self {
        let mut buffer = Vec::with_capacity(HEADROOM + capacity);
        buffer.resize(HEADROOM, 0);
        Self { buffer, start: HEADROOM }
    }

    pub fn clear(&mut self) {
        self.buffer.resize(HEADROOM, 0);
        self.start = HEADROOM;
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn prepend(&mut self, front: &[u8]) {
        if let Some(start) = self.start.checked_sub(front.len()) {
            self.buffer[start..self.start].copy_from_slice(front);
            self.start = start;
        } else {
            self.buffer.splice(..self.start, front.iter().copied());
            self.start = 0;
        }
    }
}

/// The first bytes of a reader, with the reader made whole again. An error is kept for its place.
pub(super) struct Peeked<R> {
    head: io::Cursor<Vec<u8>>,
    error: Option<io::Error>,
    rest: R,
}

impl<R: Read> Peeked<R> {
    pub fn new(mut rest: R, length: usize) -> Self {
        let mut head = Vec::new();
        let error = rest.by_ref().take(length as u64).read_to_end(&mut head).err();
        Self { head: io::Cursor::new(head), error, rest }
    }

    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }

    /// Whether the head is short because reading failed.
    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }
}

impl<R: Read> Read for Peeked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.head.read(buffer)? {
            0 => self.error.take().map_or_else(|| self.rest.read(buffer), Err),
            length => Ok(length),
        }
    }
}
