//! The Ctrl-Z with which DOS ended a text file, and the padding that old disks and transfers left after it.

use memchr::{memchr, memmem};

use crate::pgn::{ends_in_result, starts_a_game};

pub(super) const CTRL_Z: u8 = 0x1a;
/// Shows that another file was appended after the padding.
const NEXT_GAME: &[u8] = b"[Event \"";
/// Enough of the text before a Ctrl-Z to hold a result and the blank lines after it.
const RECENT_BYTES: usize = 256;

/// Takes the padding out of consecutive pieces of PGN.
#[derive(Default)]
pub(super) struct PaddingFilter {
    /// The end of the text that has been kept.
    recent: Vec<u8>,
    /// Inside padding, its last few bytes, which may be the start of [`NEXT_GAME`].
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
                let Some(start) = memmem::find(rest, NEXT_GAME) else {
                    self.padding_tail = Some(last(rest, NEXT_GAME.len()).into());
                    return Some(kept);
                };
                rest = &rest[start..];
            }
            let end = memchr(CTRL_Z, rest).unwrap_or(rest.len());
            kept.extend_from_slice(&rest[..end]);
            self.remember(&rest[..end]);
            let Some(after) = rest.get(end + 1..) else { return Some(kept) };
            // Anywhere else, such as in a comment, the byte is an arrow in a code page of DOS.
            let is_end_of_file = ends_in_result(&self.recent);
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
