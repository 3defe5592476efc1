//! zstd, and the framing by pzstd that lets Lichess's dumps be decoded in parallel.
//!
//! pzstd puts a 12-byte skippable frame before each real one, holding the real one's compressed size.

use std::io::{self, BufReader, Cursor, Read, Write};

use anyhow::{Result, bail};
use zstd::{
    stream::read::Decoder,
    zstd_safe::{DCtx, get_error_name},
};

use super::{
    container::Damage,
    piece::{Peeked, Piece, Sink, Text},
    text,
};

const MARKER: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 4, 0, 0, 0];
const HEADER: usize = MARKER.len() + 4;
/// The most text in a frame that is decoded whole. Lichess's hold 32 MiB.
pub(super) const MAX_FRAME: usize = 64 << 20;
/// The largest window of a stream is 2 to this power: 128 MiB, which is `zstd --ultra -22`'s.
const MAX_WINDOW_LOG: u32 = 27;
/// Enough of a frame to hold the first [`text::HEAD`] bytes of its text.
const PEEK: usize = 2 * text::HEAD;

/// Passes on the frames of a pzstd file of PGN. For any other zstd file, returns a decoder of it.
pub(super) fn feed<'a>(input: impl Read + 'a, sink: Sink<'_>) -> Result<Option<impl Read + 'a>> {
    let mut input = Peeked::new(input, PEEK);
    let mut head = Vec::new();
    // Any other fault will show again, in its place, when the file is read.
    if let Err(error) = decoder(input.head())?.take(text::HEAD as u64).read_to_end(&mut head)
        && error.to_string().contains("too much memory")
    {
        bail!("it needs a zstd window of over 128 MiB: unpack it with `zstd -d --long=31` first");
    }
    if frame_size(input.head()).is_none() || !text::is_pgn(&head) {
        return Ok(Some(decoder(input)?));
    }
    let mut offset = 0;
    loop {
        let mut next = Peeked::new(&mut input, HEADER + 6);
        let Some(size) = frame_size(next.head()) else {
            // The end, or ordinary zstd that was appended.
            let is_end = next.head().is_empty() && !next.has_failed();
            return if is_end { Ok(None) } else { text::feed_pgn(&mut decoder(next)?, sink).map(|()| None) };
        };
        let mut bytes = Vec::with_capacity(HEADER + size);
        next.by_ref().take((HEADER + size) as u64).read_to_end(&mut bytes).map_err(Damage::from)?;
        if bytes.len() < HEADER + size {
            // The blocks that did arrive still decode.
            text::feed_pgn(&mut decoder(&bytes[..])?, sink)?;
            return Err(Damage(format!("the frame at byte {offset} is cut off")).into());
        }
        sink(Piece::Frame { bytes, offset })?;
        offset += (HEADER + size) as u64;
    }
}

/// The compressed size of the frame announced at the start of `bytes`, if its text is sure to fit.
fn frame_size(bytes: &[u8]) -> Option<usize> {
    let (size, frame) = bytes.strip_prefix(&MARKER)?.split_first_chunk()?;
    let size = u32::from_le_bytes(*size) as usize;
    let &[_, _, _, _, flags, window, ..] = frame else { return None };
    // pzstd makes frames of four windows. A single-segment frame states no window, and is small.
    let fits = flags & 0x20 != 0 || 4 << (10 + u32::from(window >> 3)) <= MAX_FRAME as u64;
    (fits && (6..=MAX_FRAME).contains(&size)).then_some(size)
}

fn decoder<R: Read>(input: R) -> io::Result<Decoder<'static, BufReader<R>>> {
    let mut decoder = Decoder::new(input)?;
    decoder.window_log_max(MAX_WINDOW_LOG)?;
    Ok(decoder)
}

/// Decodes whole frames, with a context that it keeps.
#[derive(Default)]
pub(super) struct FrameDecoder(DCtx<'static>);

impl FrameDecoder {
    /// Replaces `text` with the frame's, or leaves it empty and says what is wrong.
    pub fn decode(&mut self, frame: &[u8], text: &mut Text) -> Result<(), &'static str> {
        text.clear();
        // Pages that are never written are never resident.
        text.buffer.reserve_exact(MAX_FRAME);
        let start = text.buffer.len() as u64;
        let mut output = Cursor::new(&mut text.buffer);
        output.set_position(start);
        self.0.decompress(&mut output, frame).map(drop).map_err(get_error_name)
    }
}

/// Compresses `text` as pzstd does, in frames of `frame_length` bytes of it.
pub fn pack_frames(text: &[u8], frame_length: usize, level: i32, output: &mut impl Write) -> io::Result<()> {
    let mut compressor = zstd::bulk::Compressor::new(level)?;
    compressor.include_checksum(true)?;
    compressor.include_contentsize(false)?;
    for part in text.chunks(frame_length) {
        let frame = compressor.compress(part)?;
        output.write_all(&MARKER)?;
        output.write_all(&(frame.len() as u32).to_le_bytes())?;
        output.write_all(&frame)?;
    }
    Ok(())
}
