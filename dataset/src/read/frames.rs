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
    chunk::{Chunk, Sink, TextBuffer},
    error::Damage,
    peek::PeekReader,
    text,
};

/// The start of pzstd's header: the magic number of a skippable frame, and its length of four bytes.
const PZSTD_MARKER: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 4, 0, 0, 0];
const PZSTD_HEADER_BYTES: usize = PZSTD_MARKER.len() + size_of::<u32>();
/// The start of a real frame: its magic number, its flags and its window descriptor.
const FRAME_HEADER_BYTES: usize = 6;
const SINGLE_SEGMENT_FLAG: u8 = 0x20;
/// pzstd puts this many windows of text in a frame.
const WINDOWS_PER_FRAME: u64 = 4;
/// The most text in a frame that is decoded whole. Lichess's hold 32 MiB.
const MAX_FRAME_BYTES: usize = 64 << 20;
/// The base-2 logarithm of the smallest window, from which a window descriptor counts.
const MIN_WINDOW_LOG: u32 = 10;
/// The same of the largest window of a stream: 128 MiB, which is `zstd --ultra -22`'s.
const MAX_WINDOW_LOG: u32 = 27;
/// Enough of a zstd file to hold the first [`text::HEAD_BYTES`] of its text.
pub(super) const HEAD_BYTES: usize = 2 * text::HEAD_BYTES;

/// Whether the zstd file that starts with `head` is PGN in pzstd's frames. Fails if its window is too large.
pub(super) fn is_pzstd_pgn(head: &[u8]) -> Result<bool> {
    let mut text_head = Vec::new();
    let decoded = stream_decoder(head)?.take(text::HEAD_BYTES as u64).read_to_end(&mut text_head);
    // Any other fault will show again, in its place, when the file is read.
    if let Err(error) = decoded
        && error.to_string().contains("too much memory")
    {
        bail!("it needs a zstd window of over 128 MiB: unpack it with `zstd -d --long=31` first");
    }
    Ok(frame_size(head).is_some() && text::is_pgn(&text_head))
}

/// Sends the frames of a pzstd file of PGN to `sink`, still compressed.
pub(super) fn read_chunks(mut input: impl Read, sink: Sink<'_>) -> Result<()> {
    let mut offset = 0;
    loop {
        let mut rest = PeekReader::new(&mut input, PZSTD_HEADER_BYTES + FRAME_HEADER_BYTES);
        if rest.head().is_empty() && !rest.has_failed() {
            return Ok(());
        }
        let Some(size) = frame_size(rest.head()) else {
            // Ordinary zstd was appended.
            return text::read_pgn_chunks(&mut stream_decoder(rest)?, sink);
        };
        let length = PZSTD_HEADER_BYTES + size;
        let mut bytes = Vec::with_capacity(length);
        rest.by_ref().take(length as u64).read_to_end(&mut bytes).map_err(Damage::from)?;
        if bytes.len() < length {
            // The blocks that did arrive still decode.
            text::read_pgn_chunks(&mut stream_decoder(&bytes[..])?, sink)?;
            bail!(Damage(format!("the frame at byte {offset} is cut off")));
        }
        sink(Chunk::Frame { bytes, offset })?;
        offset += length as u64;
    }
}

/// The compressed size of the frame announced at the start of `bytes`, if its text is sure to fit
/// in [`MAX_FRAME_BYTES`].
fn frame_size(bytes: &[u8]) -> Option<usize> {
    let (size, frame) = bytes.strip_prefix(&PZSTD_MARKER)?.split_first_chunk()?;
    let size = u32::from_le_bytes(*size) as usize;
    let &[_, _, _, _, flags, window_descriptor, ..] = frame else { return None };
    // A single-segment frame states no window, and is small.
    let is_single_segment = flags & SINGLE_SEGMENT_FLAG != 0;
    // The descriptor's top five bits are the exponent.
    let window_log = MIN_WINDOW_LOG + u32::from(window_descriptor >> 3);
    let text_fits = is_single_segment || WINDOWS_PER_FRAME << window_log <= MAX_FRAME_BYTES as u64;
    (text_fits && (FRAME_HEADER_BYTES..=MAX_FRAME_BYTES).contains(&size)).then_some(size)
}

/// A decoder of any zstd stream, on one core.
pub(super) fn stream_decoder<R: Read>(input: R) -> io::Result<Decoder<'static, BufReader<R>>> {
    let mut decoder = Decoder::new(input)?;
    decoder.window_log_max(MAX_WINDOW_LOG)?;
    Ok(decoder)
}

/// Decodes whole frames, and reuses its context from one to the next.
#[derive(Default)]
pub(super) struct FrameDecoder {
    context: DCtx<'static>,
}

impl FrameDecoder {
    /// Replaces `text` with the frame's, or leaves it empty and says what is wrong.
    pub fn decode(&mut self, frame: &[u8], text: &mut TextBuffer) -> Result<(), &'static str> {
        text.clear();
        // Pages that are never written are never resident.
        text.storage.reserve_exact(MAX_FRAME_BYTES);
        let start = text.storage.len() as u64;
        let mut output = Cursor::new(&mut text.storage);
        output.set_position(start);
        self.context.decompress(&mut output, frame).map_err(get_error_name)?;
        Ok(())
    }
}

/// Compresses `text` as pzstd does, in frames of `frame_length` bytes of it.
pub fn pack_frames(text: &[u8], frame_length: usize, level: i32, output: &mut impl Write) -> io::Result<()> {
    let mut compressor = zstd::bulk::Compressor::new(level)?;
    compressor.include_checksum(true)?;
    compressor.include_contentsize(false)?;
    for part in text.chunks(frame_length) {
        let frame = compressor.compress(part)?;
        output.write_all(&PZSTD_MARKER)?;
        output.write_all(&(frame.len() as u32).to_le_bytes())?;
        output.write_all(&frame)?;
    }
    Ok(())
}
