//! Where one game ends and the next begins, found without reading the moves.
//!
//! A game begins at a tag, or at a line that opens with a legal first move, unless that stands inside
//! a comment which is later closed. So a comment may quote a game, and an unclosed comment loses only
//! the game that it is in.

use chessprint_games::notation;
use memchr::{memchr2, memchr3, memmem, memrchr, memrchr2};
use shakmaty::Chess;

use super::{
    ascii,
    limits::LOOKAHEAD,
    main_line::MainLineTracker,
    tag_pair,
    tokens::{is_line_comment, line_length, skip_space},
};

/// A line's first move, with its number, lies within this many bytes.
const FIRST_MOVE_BYTES: usize = 24;

/// Where the game after the one whose moves start at `from` begins, or the end of `text`.
pub(super) fn next_game(text: &[u8], from: usize) -> usize {
    GameSearch::new(text, from).run()
}

/// Where the first game after the title or note at `from` begins, or the end of `text`.
pub(super) fn first_game_after_prose(text: &[u8], from: usize) -> usize {
    GameSearch { is_in_prose: true, ..GameSearch::new(text, from) }.run()
}

/// Whether `text` starts with a tag or a first move, white space aside.
pub(crate) fn starts_a_game(text: &[u8]) -> bool {
    let text = &text[skip_space(text, 0)..];
    tag_pair::starts(text) || starts_with_first_move(text)
}

/// A forward search for the start of a game. All positions are offsets into `text`.
struct GameSearch<'a> {
    text: &'a [u8],
    /// Where the search began.
    from: usize,
    /// Whether the text at `from` is not a game, so that the first line of moves already starts one.
    is_in_prose: bool,
    cursor: usize,
    /// No comment is open here, so nothing before it needs a second look.
    outside_comment: usize,
    /// Brought up to date only when a line looks like a new start, which is rare.
    main_line: MainLineTracker,
    /// How far `main_line` has read.
    tracked_to: usize,
}

impl<'a> GameSearch<'a> {
    #[inline]
    fn new(text: &'a [u8], from: usize) -> Self {
        Self {
            text,
            from,
            is_in_prose: false,
            cursor: from,
            outside_comment: from,
            main_line: MainLineTracker::default(),
            tracked_to: from,
        }
    }

    fn run(mut self) -> usize {
        let text = self.text;
        while let Some(offset) = memchr3(b'"', b'\n', b'\r', &text[self.cursor..]) {
            let found = self.cursor + offset;
            let candidate = if text[found] == b'"' {
                self.candidate_at_quote(found)
            } else {
                self.candidate_after_line_break(found)
            };
            let Some(start) = candidate else { continue };
            if ends_inside_comment(&text[self.outside_comment..start])
                && let Some(brace) = closing_brace(text, start)
            {
                self.cursor = brace;
                self.outside_comment = brace;
            } else {
                return start;
            }
        }
        text.len()
    }

    /// Moves past a quote, and returns the start of its tag if it has one.
    #[inline]
    fn candidate_at_quote(&mut self, quote: usize) -> Option<usize> {
        let start = tag_in_mid_line(self.text, self.cursor, quote);
        self.cursor = quote + 1;
        start
    }

    /// Moves to the next line that is not blank, and returns its start if it looks like a game's.
    #[inline]
    fn candidate_after_line_break(&mut self, line_break: usize) -> Option<usize> {
        self.cursor = skip_space(self.text, line_break);
        let line = &self.text[self.cursor..];
        if is_line_comment(line) && !ends_inside_comment(&self.text[self.outside_comment..self.cursor]) {
            self.cursor += line_length(line);
            self.outside_comment = self.cursor;
            return None;
        }
        let starts_game = tag_pair::starts(line) || self.starts_game_without_tags(line_break);
        starts_game.then_some(self.cursor)
    }

    /// Whether the line at the cursor holds the first move of another game.
    fn starts_game_without_tags(&mut self, line_break: usize) -> bool {
        let line = &self.text[self.cursor..];
        if self.is_in_prose {
            return starts_with_first_move(line);
        }
        let is_plausible = line.starts_with(b"1") || ends_in_result(&self.text[self.from..line_break]);
        if !is_plausible || !starts_with_first_move(line) {
            return false;
        }
        self.main_line.advance(&self.text[self.tracked_to..self.cursor]);
        self.tracked_to = self.cursor;
        self.main_line.may_end_here()
    }
}

/// Whether the last brace within [`LOOKAHEAD`] of the end is an opening one.
fn ends_inside_comment(text: &[u8]) -> bool {
    let window = &text[text.len().saturating_sub(LOOKAHEAD)..];
    memrchr2(b'{', b'}', window).is_some_and(|last| window[last] == b'{')
}

/// At most [`LOOKAHEAD`] bytes of `text`, starting at `from`.
fn lookahead(text: &[u8], from: usize) -> &[u8] {
    &text[from..text.len().min(from + LOOKAHEAD)]
}

/// The position of the next brace, if it is within [`LOOKAHEAD`] and is a closing one.
fn closing_brace(text: &[u8], from: usize) -> Option<usize> {
    let brace = from + memchr2(b'{', b'}', lookahead(text, from))?;
    (text[brace] == b'}').then_some(brace)
}

/// Where the tag starts whose opening quote is at `quote`, as when files are joined without a line break.
fn tag_in_mid_line(text: &[u8], from: usize, quote: usize) -> Option<usize> {
    let start = from + memrchr(b'[', &text[from..quote])?;
    let before = &text[from..start];
    let is_in_line_comment = memrchr2(b';', b'}', before).is_some_and(|last| before[last] == b';');
    (!is_in_line_comment && tag_pair::starts(&text[start..])).then_some(start)
}

/// Whether a line starts with a legal first move, after any comment and move number.
pub(super) fn starts_with_first_move(mut line: &[u8]) -> bool {
    if line.starts_with(b"{") {
        let Some(brace) = closing_brace(line, 1) else { return false };
        line = line[brace + 1..].trim_ascii_start();
    }
    let has_later_move_number = matches!(line, [b'1', b'0'..=b'9', ..]);
    if has_later_move_number {
        return false;
    }
    let head = ascii::transliterate(&line[..line.len().min(FIRST_MOVE_BYTES)]);
    let unnumbered = match &head[..] {
        [b'1', b'.', rest @ ..] | [b'1', rest @ ..] => rest,
        whole => whole,
    };
    let is_separator = |byte: &u8| !(byte.is_ascii_alphanumeric() || *byte == b'-');
    let word = unnumbered.trim_ascii_start().split(is_separator).next();
    word.is_some_and(|word| notation::read(&Chess::default(), word).is_some())
}

pub(crate) fn ends_in_result(text: &[u8]) -> bool {
    const RESULT_ENDINGS: [&[u8]; 4] = [b"1-0", b"0-1", b"1/2", b"*"];
    let text = text.trim_ascii_end();
    RESULT_ENDINGS.iter().any(|ending| text.ends_with(ending))
}

/// The last place in a chunk of text where a game begins whatever came before the chunk or comes
/// after: a tag that follows a line ending in a result, and that cannot be inside a comment.
pub(crate) fn last_split_point(text: &[u8]) -> Option<usize> {
    let mut bracket_lines = memmem::rfind_iter(text, b"\n[").map(|line_break| line_break + 1);
    bracket_lines.find(|&start| {
        let before = text[..start].trim_ascii_end();
        ends_in_result(before)
            && tag_pair::starts(&text[start..])
            && is_movetext_line(text, before.len())
            && is_surely_outside_comments(text, start)
    })
}

/// Whether the line that ends at `end` is wholly in `text`, and cannot be part of a tag section.
fn is_movetext_line(text: &[u8], end: usize) -> bool {
    let Some(line_break) = memrchr2(b'\n', b'\r', &text[..end]) else { return false };
    let start = skip_space(text, line_break);
    // A line comment, or a line that holds a tag anywhere, however broken, may stand among a game's tags.
    let is_tag_at = |at: usize| text[at] == b'[' && tag_pair::read(&text[at..]).is_some();
    !is_line_comment(&text[start..]) && !(start..end).any(is_tag_at)
}

/// Whether no brace that follows, in `text` or after it, could close a comment around `start`.
fn is_surely_outside_comments(text: &[u8], start: usize) -> bool {
    let window = lookahead(text, start);
    match memchr2(b'{', b'}', window) {
        Some(brace) => window[brace] == b'{',
        None => window.len() == LOOKAHEAD,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split_point_after(line: &str) -> Option<usize> {
        last_split_point(format!("\n{line}\n\n[Site \"a\"]\n\n1. d4 {{ }}").as_bytes())
    }

    #[test]
    fn no_split_point_follows_a_broken_tag_that_ends_like_a_game() {
        assert_eq!(split_point_after("1. e4 { [%clk 0:03:00] } 1-0"), Some(31));
        for line in ["[Event \"cut 1-0", "junk[Event \"cut 1-0", "[W1-0", "; 1-0"] {
            assert_eq!(split_point_after(line), None, "{line}");
        }
    }
}
