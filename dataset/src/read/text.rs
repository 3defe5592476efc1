//! Uncompressed bytes to chunks of PGN, whatever their encoding, and whether they are PGN or JSON.

use std::io::Read;

use anyhow::{Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    chunk::{CHUNK_BYTES, Chunk, Sink, TextBuffer},
    error::{Damage, NoGames},
    json,
    peek::PeekReader,
};
use crate::{encoding::detect_utf16, pgn::Games};

/// A file's format is told from this many bytes, so its first game must begin within them.
pub(super) const HEAD_BYTES: usize = 256 << 10;
/// A file with a zero among this many first bytes is binary.
const BINARY_CHECK_BYTES: usize = 1024;
const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();

/// Sends the games of an uncompressed file to `sink`.
pub(super) fn read_chunks(input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
    let mut input = PeekReader::new(input, HEAD_BYTES);
    if let Some(encoding) = detect_utf16(input.head()) {
        let mut decoder =
            DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(input);
        return read_8_bit_chunks(&mut decoder, sink);
    }
    if input.head().starts_with(UTF8_BOM) {
        input.read_exact(&mut [0; UTF8_BOM.len()])?;
    }
    read_8_bit_chunks(&mut input, sink)
}

/// The same for UTF-8 or Windows-1252, without a byte order mark.
fn read_8_bit_chunks(input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
    let mut input = PeekReader::new(input, HEAD_BYTES);
    if json::is_json(input.head()) {
        return json::read_chunks(&mut input, sink);
    }
    // After a failure the head proves nothing, and reading on reports the failure itself.
    if is_pgn(input.head()) || input.has_failed() {
        return read_pgn_chunks(&mut input, sink);
    }
    if input.head().trim_ascii().is_empty() {
        bail!(NoGames("it is empty"));
    }
    bail!(NoGames("it is not PGN, nor games in Lichess's or chess.com's JSON"))
}

/// Sends text that is known to be PGN to `sink`. What was read before an error is sent first.
pub(super) fn read_pgn_chunks(input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
    loop {
        let mut text = TextBuffer::with_capacity(CHUNK_BYTES);
        let read = input.take(CHUNK_BYTES as u64).read_to_end(&mut text.storage);
        // Zeros are the part of a download that never arrived, or a file of another kind appended.
        let first_zero = memchr::memchr(0, text.bytes());
        if let Some(length) = first_zero {
            text.truncate(length);
        }
        if !text.bytes().is_empty() {
            sink(Chunk::Text(text))?;
        }
        if first_zero.is_some() {
            bail!(Damage("the text gives way to zeros or binary data".into()));
        }
        let length = read.map_err(Damage::from)?;
        if length < CHUNK_BYTES {
            return Ok(());
        }
    }
}

/// Whether the head of a file is PGN in an 8-bit encoding.
pub(super) fn is_pgn(head: &[u8]) -> bool {
    let head = head.strip_prefix(UTF8_BOM).unwrap_or(head);
    let is_binary = head.iter().take(BINARY_CHECK_BYTES).any(|&byte| byte == 0);
    if is_binary || json::is_json(head) {
        return false;
    }
    Games::new(head).next().is_some_and(|first| first.looks_like_a_game())
}
