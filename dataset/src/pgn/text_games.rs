//! Splitting text into games, and reading each game's tags.

use super::{
    boundary,
    limits::{LOOKAHEAD, MAX_GAME, MAX_TAG},
    raw_game::{Defect, RawGame},
    skip::SkipReason,
    tag_pair,
    tags::{Tag, Tags},
    tokens::{is_line_comment, line_length, skip_space},
};

/// The games in a text that starts and ends between games.
#[derive(Clone)]
pub(crate) struct TextGames<'a> {
    text: &'a [u8],
    /// Where the next game starts.
    cursor: usize,
    /// Whether the input ends where `text` does, so that its last game may be cut off.
    ends_input: bool,
    yielded: u64,
    limit: u64,
}

impl<'a> TextGames<'a> {
    /// The games of a whole file.
    pub fn new(text: &'a [u8]) -> Self {
        Self::in_chunk(text, true, u64::MAX)
    }

    /// At most `limit` games of a part of a file.
    pub fn in_chunk(text: &'a [u8], ends_input: bool, limit: u64) -> Self {
        let mut cursor = skip_space(text, 0);
        // A title or a note may stand above the first game.
        if !boundary::starts_a_game(&text[cursor..]) {
            cursor = boundary::first_game_after_prose(text, cursor);
        }
        Self { text, cursor, ends_input, yielded: 0, limit }
    }

    /// The bytes of text that are still to be read.
    pub fn remaining(&self) -> usize {
        self.text.len() - self.cursor
    }

    /// The number of games, both those already yielded and those still to come.
    pub fn total(self) -> u64 {
        let yielded = self.yielded;
        yielded + self.count() as u64
    }

    pub fn ends_in_result(&self) -> bool {
        boundary::ends_in_result(self.text)
    }

    /// The last start of a game that no text appended later could move, or 0.
    pub fn last_certain_start(mut self) -> usize {
        let mut start = 0;
        while self.cursor + LOOKAHEAD <= self.text.len() {
            start = self.cursor;
            self.next();
        }
        start
    }
}

impl<'a> Iterator for TextGames<'a> {
    type Item = RawGame<'a>;

    fn next(&mut self) -> Option<RawGame<'a>> {
        let text = self.text;
        let start = self.cursor;
        if start == text.len() || self.yielded == self.limit {
            return None;
        }
        let mut tags = Tags::default();
        let section = read_tags(text, start, &mut tags);
        let has_no_movetext = tag_pair::read(&text[section.end..]).is_some();
        let end = if has_no_movetext { section.end } else { boundary::next_game(text, section.end) };
        self.cursor = end;
        self.yielded += 1;

        let is_last = self.ends_input && end == text.len();
        let defect = if end - start > MAX_GAME {
            Some(Defect { reason: SkipReason::TooLarge, detail: "the game is longer than 1 MiB" })
        } else if section.longest_value > MAX_TAG {
            Some(Defect { reason: SkipReason::TooLarge, detail: "a tag is longer than 4 KiB" })
        } else if is_last && section.end == text.len() && !section.is_last_tag_closed {
            Some(Defect { reason: SkipReason::Truncated, detail: "the input ends inside a tag" })
        } else {
            None
        };
        Some(RawGame { tags, movetext: &text[section.end..end], defect, is_last, stored: None })
    }
}

/// The extent of one game's tag section.
struct TagSection {
    /// Where the movetext starts, or the next game if there is none.
    end: usize,
    /// In bytes.
    longest_value: usize,
    is_last_tag_closed: bool,
}

/// A place where tags went on after a blank line. It may turn out to be the start of the next game.
struct BlankLine<'a> {
    next_tag: usize,
    tags_before: Tags<'a>,
}

/// Reads the tag section at `start` into `tags`.
#[inline]
fn read_tags<'a>(text: &'a [u8], start: usize, tags: &mut Tags<'a>) -> TagSection {
    let mut section = TagSection { end: start, longest_value: 0, is_last_tag_closed: true };
    let mut blank_line: Option<BlankLine<'a>> = None;
    loop {
        let rest = &text[section.end..];
        let length = if let Some(pair) = tag_pair::read(rest) {
            if let Some(tag) = Tag::named(pair.name) {
                // A repeated tag shows that the game so far had tags and no moves.
                if tags.get(tag).is_some() {
                    if let Some(blank_line) = blank_line {
                        *tags = blank_line.tags_before;
                        section.end = blank_line.next_tag;
                        return section;
                    }
                    if matches!(tag, Tag::Event | Tag::White) {
                        return section;
                    }
                }
                tags.set(tag, pair.value);
            }
            section.longest_value = section.longest_value.max(pair.value.len());
            section.is_last_tag_closed = pair.is_closed;
            pair.length
        } else if is_line_comment(rest) {
            line_length(rest)
        } else {
            return section;
        };
        let space_start = section.end + length;
        section.end = skip_space(text, space_start);
        if is_blank_line_before_tag(text, space_start, section.end) {
            blank_line = Some(BlankLine { next_tag: section.end, tags_before: tags.clone() });
        }
    }
}

/// Whether the white space at `start..end` holds a blank line, and a bracket follows it.
#[inline]
fn is_blank_line_before_tag(text: &[u8], start: usize, end: usize) -> bool {
    // The first test is implied by the last, but it alone settles nearly every call.
    end > start + 1
        && text.get(end) == Some(&b'[')
        && text[start..end].iter().filter(|&&byte| byte == b'\n').count() > 1
}
