//! Uncompressed bytes to chunks, whatever their encoding, and whether they are PGN, JSON or CSV.

use std::io::Read;

use anyhow::{Result, bail};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    chunk::{CHUNK_BYTES, Chunk, Sink, TextBuffer},
    csv::CsvHeader,
    error::{Damage, NoGames},
    json, other_files,
    padding::{CTRL_Z, PaddingFilter},
    peek::PeekReader,
};
use crate::{encoding::detect_utf16, pgn::Games};

/// A file's format is told from this many bytes, so its first game must begin within them.
pub(super) const HEAD_BYTES: usize = 256 << 10;
/// A file with a zero among this many first bytes is binary.
const BINARY_CHECK_BYTES: usize = 1024;
const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();

/// Sends the games of an uncompressed file to `sink`. A byte order mark counts for more than `named_encoding`.
pub(super) fn read_chunks(
    input: &mut dyn Read,
    named_encoding: Option<&'static Encoding>,
    sink: Sink<'_>,
) -> Result<()> {
    let mut input = PeekReader::new(input, HEAD_BYTES);
    if let Some(refusal) = other_files::refusal(input.head()) {
        bail!(refusal);
    }
    if let Some(encoding) = detect_utf16(input.head()).or(named_encoding) {
        let mut decoder = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding))
            .bom_override(true)
            .strip_bom(true)
            .build(input);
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
    if let Some(header) = CsvHeader::find(input.head()) {
        return header.read_chunks(&mut input, sink);
    }
    // After a failure the head proves nothing, and reading on reports the failure itself.
    if is_pgn(input.head()) || input.has_failed() {
        return read_pgn_chunks(&mut input, sink);
    }
    if input.head().trim_ascii().is_empty() {
        bail!(NoGames("it is empty".into()));
    }
    bail!(NoGames(
        "it is not PGN, nor games in JSON, CSV or Parquet: export them from their program as PGN".into()
    ))
}

/// Sends text that is known to be PGN to `sink`. What was read before an error is sent first.
pub(super) fn read_pgn_chunks(input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
    let mut padding = PaddingFilter::default();
    loop {
        let mut text = TextBuffer::with_capacity(CHUNK_BYTES);
        let read = input.take(CHUNK_BYTES as u64).read_to_end(&mut text.storage);
        if let Some(unpadded) = padding.filter(text.bytes()) {
            text.clear();
            text.storage.extend(unpadded);
        }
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
    let mut before_padding = head.iter().take(BINARY_CHECK_BYTES).take_while(|&&byte| byte != CTRL_Z);
    if before_padding.any(|&byte| byte == 0) || json::is_json(head) || CsvHeader::find(head).is_some() {
        return false;
    }
    Games::new(head).next().is_some_and(|first| first.looks_like_a_game())
}
