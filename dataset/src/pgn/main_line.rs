//! Telling the main line from comments and variations, without parsing any move.

use chessprint_games::Outcome;

use super::ascii;

/// Follows movetext byte by byte.
#[derive(Default)]
pub(super) struct MainLineTracker {
    comment: Comment,
    /// How many variations are open.
    depth: usize,
    has_words: bool,
}

/// The kind of comment that is open.
#[derive(Clone, Copy, Default)]
enum Comment {
    #[default]
    None,
    /// From `{` to `}`.
    Braces,
    /// From `;` to the end of the line.
    RestOfLine,
}

impl MainLineTracker {
    /// Consumes the next byte, and returns whether it is part of a word of the main line.
    fn push(&mut self, byte: u8) -> bool {
        match (self.comment, byte) {
            (Comment::RestOfLine, b'\n' | b'\r') | (Comment::Braces, b'}') => self.comment = Comment::None,
            (Comment::RestOfLine | Comment::Braces, _) | (Comment::None, 0..=b' ') => {}
            (Comment::None, b'{') => self.comment = Comment::Braces,
            (Comment::None, b';') => self.comment = Comment::RestOfLine,
            (Comment::None, b'(') => self.depth += 1,
            (Comment::None, b')') => self.depth = self.depth.saturating_sub(1),
            (Comment::None, _) => {
                let is_main_line = self.depth == 0;
                self.has_words |= is_main_line;
                return is_main_line;
            }
        }
        false
    }

    /// Consumes the next bytes.
    pub fn advance(&mut self, text: &[u8]) {
        for &byte in text {
            self.push(byte);
        }
    }

    /// Whether a first move here would start another game, and not this one or a variation.
    pub fn may_end_here(&self) -> bool {
        self.has_words && self.depth == 0
    }
}

/// Whether the main line holds a result, which shows that the moves were not cut off.
pub(super) fn has_result(movetext: &[u8]) -> bool {
    let text = ascii::transliterate(movetext);
    let mut tracker = MainLineTracker::default();
    let words: Vec<_> = text.split(|&byte| !tracker.push(byte)).filter(|word| !word.is_empty()).collect();
    // A result that is typed with spaces, such as `1 - 0`, is three words.
    words.iter().any(|word| is_result(word)) || words.windows(3).any(|three| is_result(&three.concat()))
}

fn is_result(word: &[u8]) -> bool {
    // Among moves, these spellings of a forfeit are castling and evaluation symbols.
    !matches!(word, b"0-0" | b"+-" | b"-+") && Outcome::parse(word).is_some()
}
