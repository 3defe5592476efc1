//! Where one game ends and the next begins, found without reading the moves.
//!
//! A game begins at a tag, or at a line that opens with a legal first move, unless that stands inside
//! a comment which is later closed. So a comment may quote a game, and an unclosed one costs only its own.

use std::mem;

use chessprint_games::{Outcome, notation};
use memchr::{memchr2, memchr3, memrchr, memrchr2};
use shakmaty::Chess;

use super::{LOOKAHEAD, ascii, tag_pair};

/// Where the game after the one whose moves start at `from` begins, or the end of `text`.
///
/// In `prose`, which is not a game, the first line of moves is already the next game.
pub(super) fn next_game(text: &[u8], from: usize, prose: bool) -> usize {
    let mut at = from;
    // No comment is open here, so nothing before it needs a second look.
    let mut examined = from;
    // Followed only when a line looks like a new start, which is rare.
    let (mut main_line, mut followed) = (MainLine::default(), from);
    while let Some(hit) = memchr3(b'"', b'\n', b'\r', &text[at..]).map(|found| at + found) {
        let start = if text[hit] == b'"' {
            let start = tag_in_mid_line(text, at, hit);
            at = hit + 1;
            start
        } else {
            at = skip_space(text, hit);
            let line = &text[at..];
            if matches!(line.first(), Some(b'%' | b';')) && !opens_comment(&text[examined..at]) {
                at += memchr2(b'\n', b'\r', line).unwrap_or(line.len());
                examined = at;
                continue;
            }
            let mut follows_moves = || main_line.is_over_after(&text[mem::replace(&mut followed, at)..at]);
            let mut restarts = || {
                (prose || line.starts_with(b"1") || ends_in_result(&text[from..hit]))
                    && opens_moves(line)
                    && (prose || follows_moves())
            };
            (tag_pair::starts(line) || restarts()).then_some(at)
        };
        let Some(start) = start else { continue };
        match opens_comment(&text[examined..start]).then(|| closing_brace(text, start)).flatten() {
            Some(close) => (at, examined) = (close, close),
            None => return start,
        }
    }
    text.len()
}

fn opens_comment(text: &[u8]) -> bool {
    let near = &text[text.len().saturating_sub(LOOKAHEAD)..];
    memrchr2(b'{', b'}', near).is_some_and(|last| near[last] == b'{')
}

/// The next brace, if it is near and closes.
fn closing_brace(text: &[u8], from: usize) -> Option<usize> {
    let near = &text[from..text.len().min(from + LOOKAHEAD)];
    memchr2(b'{', b'}', near).filter(|&found| near[found] == b'}').map(|found| from + found)
}

/// Where the tag starts whose opening quote is at `quote`, as when files are joined without a break.
fn tag_in_mid_line(text: &[u8], from: usize, quote: usize) -> Option<usize> {
    let start = from + memrchr(b'[', &text[from..quote])?;
    let before = &text[from..start];
    let is_remark = memrchr2(b';', b'}', before).is_some_and(|last| before[last] == b';');
    (!is_remark && tag_pair::starts(&text[start..])).then_some(start)
}

/// Whether a line starts with a legal first move, after any comment and number.
pub(super) fn opens_moves(mut line: &[u8]) -> bool {
    if line.starts_with(b"{") {
        line = closing_brace(line, 1).map_or(&[][..], |close| line[close + 1..].trim_ascii_start());
    }
    if matches!(line, [b'1', b'0'..=b'9', ..]) {
        return false;
    }
    let head = ascii::plain(&line[..line.len().min(24)]);
    let head = head.strip_prefix(b"1").map_or(&head[..], |rest| rest.strip_prefix(b".").unwrap_or(rest));
    let word = head.trim_ascii_start().split(|&byte| !(byte.is_ascii_alphanumeric() || byte == b'-')).next();
    word.is_some_and(|word| notation::read(&Chess::default(), word).is_some())
}

/// Follows movetext byte by byte, to tell the main line from comments and variations.
#[derive(Default)]
struct MainLine {
    /// The byte that will end the comment that is open.
    comment_end: Option<u8>,
    depth: usize,
    has_words: bool,
}

impl MainLine {
    /// Whether the next byte is part of a word of the main line.
    fn takes(&mut self, byte: u8) -> bool {
        match (self.comment_end, byte) {
            (Some(b'\n'), b'\n' | b'\r') | (Some(b'}'), b'}') => self.comment_end = None,
            (Some(_), _) | (None, 0..=b' ') => {}
            (None, b'{') => self.comment_end = Some(b'}'),
            (None, b';') => self.comment_end = Some(b'\n'),
            (None, b'(') => self.depth += 1,
            (None, b')') => self.depth = self.depth.saturating_sub(1),
            (None, _) => {
                self.has_words |= self.depth == 0;
                return self.depth == 0;
            }
        }
        false
    }

    /// Reads on, and says whether a first move here would start another game and not a variation.
    fn is_over_after(&mut self, text: &[u8]) -> bool {
        text.iter().for_each(|&byte| _ = self.takes(byte));
        self.has_words && self.depth == 0
    }
}

/// Whether moves are followed by a result, which shows that they were not cut off.
pub(super) fn has_result(movetext: &[u8]) -> bool {
    let (text, mut line) = (ascii::plain(movetext), MainLine::default());
    let words: Vec<_> = text.split(|&byte| !line.takes(byte)).filter(|word| !word.is_empty()).collect();
    let is_result = |text: &[u8]| !matches!(text, b"0-0" | b"+-" | b"-+") && Outcome::parse(text).is_some();
    words.iter().any(|word| is_result(word)) || words.windows(3).any(|three| is_result(&three.concat()))
}

/// Past white space, byte order marks and the control characters that editors leave.
#[inline]
pub(super) fn skip_space(text: &[u8], at: usize) -> usize {
    let mut rest = &text[at..];
    while let [0..=b' ', after @ ..] | [0xef, 0xbb, 0xbf, after @ ..] | [0xc2, 0xa0, after @ ..] = rest {
        rest = after;
    }
    text.len() - rest.len()
}

pub(super) fn ends_in_result(text: &[u8]) -> bool {
    [&b"1-0"[..], b"0-1", b"1/2", b"*"].iter().any(|result| text.trim_ascii_end().ends_with(result))
}

/// The last place in a piece of text where a game begins whatever came before the piece or comes
/// after: a tag that follows a line ending in a result, and that no comment can be around.
pub(crate) fn last_seam(text: &[u8]) -> Option<usize> {
    memchr::memmem::rfind_iter(text, b"\n[").map(|at| at + 1).find(|&start| {
        let before = text[..start].trim_ascii_end();
        // A remark, or a line that holds a tag anywhere, however broken, may be part of the same header.
        let follows_moves = || {
            memrchr2(b'\n', b'\r', before).map(|end| skip_space(text, end)).is_some_and(|line| {
                let mut brackets = (line..before.len()).filter(|&at| text[at] == b'[');
                !matches!(text.get(line), Some(b'%' | b';'))
                    && brackets.all(|at| tag_pair::read(&text[at..]).is_none())
            })
        };
        let is_outside_comments = || {
            let near = &text[start..text.len().min(start + LOOKAHEAD)];
            memchr2(b'{', b'}', near).map_or(near.len() == LOOKAHEAD, |found| near[found] == b'{')
        };
        ends_in_result(before) && tag_pair::starts(&text[start..]) && follows_moves() && is_outside_comments()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_seam_follows_a_broken_tag_that_ends_like_a_game() {
        let seam = |line: &str| last_seam(format!("\n{line}\n\n[Site \"a\"]\n\n1. d4 {{ }}").as_bytes());
        assert_eq!(seam("1. e4 { [%clk 0:03:00] } 1-0"), Some(31));
        for line in ["[Event \"cut 1-0", "junk[Event \"cut 1-0", "[W1-0", "; 1-0"] {
            assert_eq!(seam(line), None, "{line}");
        }
    }
}
