//! The Ctrl-Z with which DOS ended a text file, and the padding that old disks and transfers left after it.

use std::{
    collections::VecDeque,
    io::{self, Read},
};

use memchr::{memchr, memchr2_iter, memmem};

use crate::pgn::{ends_in_result, starts_a_game};

pub(super) const CTRL_Z: u8 = 0x1a;
/// The tags that show that another file was appended after the padding.
const FIRST_TAGS: [&[u8; 8]; 2] = [b"[Event \"", b"[White \""];
/// In a table or in JSON, the most padding there may be.
const MAX_PADDING_BYTES: usize = 1 << 20;
/// Enough of the text before a Ctrl-Z to hold a result and the blank lines after it.
const RECENT_BYTES: usize = 256;

/// Takes the padding out of consecutive pieces of PGN.
#[derive(Default)]
pub(super) struct PaddingFilter {
    /// The end of the text that has been kept.
    recent: Vec<u8>,
    /// Inside padding, its last few bytes, which may be the start of a game.
    padding_tail: Option<Vec<u8>>,
}

impl PaddingFilter {
    /// The next piece without its padding. `None` if it has none, as nearly all pieces do.
    pub fn filter(&mut self, piece: &[u8]) -> Option<Vec<u8>> {
        if self.padding_tail.is_none() && memchr(CTRL_Z, piece).is_none() {
            self.remember(piece);
            return None;
        }
        let mut is_in_padding = self.padding_tail.is_some();
        let joined = [&self.padding_tail.take().unwrap_or_default(), piece].concat();
        let mut rest = &joined[..];
        let mut kept = Vec::new();
        loop {
            if is_in_padding {
                let Some(start) = next_game(rest) else {
                    self.padding_tail = Some(last(rest, FIRST_TAGS[0].len()).into());
                    return Some(kept);
                };
                rest = &rest[start..];
            }
            let end = memchr(CTRL_Z, rest).unwrap_or(rest.len());
            kept.extend_from_slice(&rest[..end]);
            self.remember(&rest[..end]);
            let Some(after) = rest.get(end + 1..) else { return Some(kept) };
            // Anywhere else, such as in a comment, the byte is an arrow in a code page of DOS.
            let is_end_of_file = ends_in_result(&self.recent) || matches!(after.first(), Some(&(0 | CTRL_Z)));
            let next_bytes = &after[..after.len().min(RECENT_BYTES)];
            is_in_padding = is_end_of_file && (next_bytes.starts_with(&[0]) || !starts_a_game(next_bytes));
            kept.push(if is_end_of_file { b'\n' } else { b' ' });
            rest = after;
        }
    }

    fn remember(&mut self, text: &[u8]) {
        self.recent.extend_from_slice(last(text, RECENT_BYTES));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_BYTES));
    }
}

/// Where the first game after some padding starts.
fn next_game(text: &[u8]) -> Option<usize> {
    memchr2_iter(b'[', b'\n', text).find(|&start| {
        let rest = &text[start..text.len().min(start + RECENT_BYTES)];
        FIRST_TAGS.iter().any(|tag| rest.starts_with(*tag))
            || (rest.starts_with(b"\n1.") && starts_a_game(rest))
    })
}

/// CSV or JSON without its padding.
pub(super) struct UnpaddedReader<'a> {
    input: &'a mut dyn Read,
    /// How the file starts, and so any other that was appended after the padding.
    first_bytes: Vec<u8>,
    /// What has been read from `input`, and not yet passed on.
    ahead: VecDeque<u8>,
    previous_byte: u8,
}

impl<'a> UnpaddedReader<'a> {
    pub fn new(input: &'a mut dyn Read, first_bytes: &[u8]) -> Self {
        Self { input, first_bytes: first_bytes.into(), ahead: VecDeque::new(), previous_byte: 0 }
    }

    /// Takes a Ctrl-Z and any padding from the front of `ahead`, and returns the byte that stands for them.
    fn take_ctrl_z(&mut self) -> io::Result<u8> {
        self.ahead.pop_front();
        let room = MAX_PADDING_BYTES.saturating_sub(self.ahead.len());
        io::copy(&mut (&mut self.input).take(room as u64), &mut self.ahead)?;
        let is_end_of_file = b"\r\n}]".contains(&self.previous_byte)
            || matches!(self.ahead.front(), None | Some(&(0 | CTRL_Z)));
        if !is_end_of_file {
            return Ok(CTRL_Z);
        }
        let padding =
            memmem::find(self.ahead.make_contiguous(), &self.first_bytes).unwrap_or(self.ahead.len());
        if padding >= MAX_PADDING_BYTES {
            return Err(io::Error::other("over 1 MiB follows a Ctrl-Z"));
        }
        self.ahead.drain(..padding);
        Ok(b'\n')
    }
}

impl Read for UnpaddedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length =
            if self.ahead.is_empty() { self.input.read(buffer)? } else { self.ahead.read(buffer)? };
        if let Some(ctrl_z) = memchr(CTRL_Z, &buffer[..length]) {
            for &byte in buffer[ctrl_z..length].iter().rev() {
                self.ahead.push_front(byte);
            }
            length = ctrl_z;
            if length == 0 {
                buffer[0] = self.take_ctrl_z()?;
                length = 1;
            }
        }
        self.previous_byte = buffer[..length].last().copied().unwrap_or(self.previous_byte);
        Ok(length)
    }
}

fn last(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(count)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_goes_wherever_the_pieces_are_cut() {
        let text = b"1. e4 {\x1a} 1-0\r\n\x1a\0\0\xe5 junk [Event \"b\"] 1. d4 *\x1a\x1a\0x";
        for cut in 0..text.len() {
            let mut filter = PaddingFilter::default();
            let mut kept = Vec::new();
            for piece in [&text[..cut], &text[cut..]] {
                kept.extend(filter.filter(piece).unwrap_or(piece.into()));
            }
            assert_eq!(str::from_utf8(&kept).unwrap(), "1. e4 { } 1-0\r\n\n[Event \"b\"] 1. d4 *\n", "{cut}");
        }
    }
}
