//! Uncompressed bytes to pieces of PGN, whatever their encoding, and whether they are PGN or JSON.

use std::io::Read;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    container::{Damage, NoGames},
    json,
    piece::{Peeked, Piece, Sink, Text},
};
use crate::pgn::Games;

/// A first game must begin within this many bytes.
pub(super) const HEAD: usize = 256 << 10;
/// Bytes of text in a piece.
pub(super) const PIECE: usize = 2 << 20;

pub(super) fn feed(input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
    let mut input = Peeked::new(input, HEAD);
    if let Some(encoding) = utf16(input.head()) {
        let mut decoder =
            DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(input);
        return feed_8_bit(Peeked::new(&mut decoder, HEAD), sink);
    }
    if input.head().starts_with("\u{feff}".as_bytes()) {
        input.read_exact(&mut [0; 3])?;
    }
    feed_8_bit(Peeked::new(&mut input, HEAD), sink)
}

fn feed_8_bit(mut input: Peeked<&mut dyn Read>, sink: Sink<'_>) -> Result<()> {
    if json::starts(input.head()) {
        return json::feed(&mut input, sink);
    }
    if !is_pgn(input.head()) && !input.has_failed() {
        let is_empty = input.head().trim_ascii().is_empty();
        return Err(NoGames(if is_empty {
            "it is empty"
        } else {
            "it is not PGN, nor games in Lichess's or chess.com's JSON"
        })
        .into());
    }
    feed_pgn(&mut input, sink)
}

/// Passes on text that is known to be PGN. What was read before an error is passed on first.
pub(super) fn feed_pgn(input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
    loop {
        let mut text = Text::with_capacity(PIECE);
        let read = input.take(PIECE as u64).read_to_end(&mut text.buffer);
        // Such as the part of a download that never arrived, or a file of another kind joined on.
        let binary = memchr::memchr(0, text.bytes()).map(|at| text.bytes().len() - at);
        text.buffer.truncate(text.buffer.len() - binary.unwrap_or(0));
        if !text.bytes().is_empty() {
            sink(Piece::Text(text))?;
        }
        if binary.is_some() {
            return Err(Damage("the text gives way to zeros or binary data".into()).into());
        }
        if read.map_err(Damage::from)? < PIECE {
            return Ok(());
        }
    }
}

/// Whether the head of a file is PGN in an 8-bit encoding.
pub(super) fn is_pgn(head: &[u8]) -> bool {
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
    let is_binary = head.iter().take(1024).any(|&byte| byte == 0);
    !is_binary
        && !json::starts(head)
        && Games::new(head).next().is_some_and(|first| first.looks_like_a_game())
}

/// A small text file in any of the encodings that games may have.
pub fn decode_text(bytes: &[u8]) -> String {
    let encoding = utf16(bytes).unwrap_or(if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 });
    encoding.decode(bytes).0.into_owned()
}

/// Without a byte order mark, UTF-16 shows by the zero beside each ASCII letter.
fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    }
}
