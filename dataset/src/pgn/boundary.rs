//! Where one game ends and the next begins, found without reading the moves.
//!
//! A game begins at a tag, or at a line that opens with a legal first move, unless that stands inside
//! a comment which is later closed. So a comment may quote a game, and an unclosed one costs only its own.

use chessprint_games::{Outcome, notation};
use memchr::{memchr, memchr2, memchr3, memrchr, memrchr2};
use shakmaty::Chess;

use super::{LOOKAHEAD, ascii, tag_pair};

/// Where the game after the one whose moves start at `from` begins, or the end of `text`.
///
/// In `prose`, which is not a game, the first line of moves is already the next game.
pub(super) fn next_game(text: &[u8], from: usize, prose: bool) -> usize {
    let mut at = from;
    // No comment is open here, so nothing before it needs a second look.
    let mut examined = from;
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
            let restarts = || {
                (prose || line.starts_with(b"1"))
                    && opens_moves(line)
                    && (prose || has_moves(&text[from..at]))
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

/// The words of the main line, outside comments and variations; and whether none of those is left open.
fn main_line(mut text: &[u8]) -> (Vec<u8>, bool) {
    let (mut words, mut depth) = (Vec::new(), 0_usize);
    while let Some((&byte, rest)) = text.split_first() {
        text = rest;
        match byte {
            b'{' => text = memchr(b'}', text).map_or(&[][..], |close| &text[close + 1..]),
            b';' => text = &text[memchr2(b'\n', b'\r', text).unwrap_or(text.len())..],
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        words.push(if depth > 0 || b"{;)".contains(&byte) { b' ' } else { byte });
    }
    (words, depth == 0)
}

fn has_moves(text: &[u8]) -> bool {
    // An oversized game is skipped whatever it holds, so it is not worth the time to look.
    let (words, is_balanced) = main_line(&text[..text.len().min(LOOKAHEAD)]);
    text.len() > LOOKAHEAD || is_balanced && words.iter().any(|byte| !byte.is_ascii_whitespace())
}

/// Whether moves are followed by a result, which shows that they were not cut off.
pub(super) fn has_result(movetext: &[u8]) -> bool {
    let words = main_line(&ascii::plain(movetext)).0;
    let words: Vec<_> = words.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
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

/// The last place in a piece of text where a game begins whatever came before the piece or comes
/// after: a tag that follows a line ending in a result, and that no comment can be around.
pub(crate) fn last_seam(text: &[u8]) -> Option<usize> {
    memchr::memmem::rfind_iter(text, b"\n[").map(|at| at + 1).find(|&start| {
        let before = text[..start].trim_ascii_end();
        let follows_result =
            [&b"1-0"[..], b"0-1", b"1/2", b"*"].iter().any(|result| before.ends_with(result));
        let follows_moves = || {
            memrchr2(b'\n', b'\r', before)
                .is_some_and(|end| tag_pair::read(&text[skip_space(text, end)..]).is_none())
        };
        let is_outside_comments = || {
            let near = &text[start..text.len().min(start + LOOKAHEAD)];
            memchr2(b'{', b'}', near).map_or(near.len() == LOOKAHEAD, |found| near[found] == b'{')
        };
        follows_result && tag_pair::starts(&text[start..]) && follows_moves() && is_outside_comments()
    })
}
