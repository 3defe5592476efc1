//! Playing through the main line of a game's movetext, and collecting its moves and clocks.

use chessprint_games::{Clock, Outcome, PackedMove, notation};
use memchr::memmem;
use shakmaty::{Chess, Position};

use super::{
    ascii, boundary,
    clocks::{ClockRules, Clocks},
    foreign,
    skip::{Skip, SkipReason},
    tokens,
};

/// The most bytes of an illegal move that its message quotes.
const MAX_QUOTED_BYTES: usize = 24;

/// Reads main lines. It keeps its buffers from game to game.
#[derive(Default)]
pub struct Replayer {
    position: Chess,
    moves: Vec<PackedMove>,
    clocks: Clocks,
    /// Set once a comment has held a second opening brace. It may have swallowed moves, which the next
    /// move number would show.
    verify_move_numbers: bool,
}

impl Replayer {
    /// The moves last read.
    pub(super) fn moves(&self) -> &[PackedMove] {
        &self.moves
    }

    /// Either no clocks, or one for each move last read.
    pub(super) fn clocks(&self) -> &[Clock] {
        self.clocks.as_slice()
    }

    /// Reads one game's movetext, and returns the result that ends it.
    pub(super) fn read(&mut self, text: &[u8], rules: ClockRules) -> Result<Option<Outcome>, Skip> {
        let mut result = self.read_ascii(text);
        if result.is_err() && !text.is_ascii() {
            result = self.read_ascii(&ascii::transliterate(text));
        }
        self.clocks.finish(self.moves.len(), rules);
        result
    }

    fn read_ascii(&mut self, mut text: &[u8]) -> Result<Option<Outcome>, Skip> {
        self.position = Chess::default();
        self.moves.clear();
        self.clocks.clear();
        self.verify_move_numbers = false;
        loop {
            if !self.verify_move_numbers {
                text = self.read_dump_moves(text);
            }
            let Some((&byte, rest)) = text.split_first() else { return Ok(None) };
            text = match byte {
                b'{' => self.read_comment(rest)?,
                b'1'..=b'9' if let Some(after) = tokens::skip_move_number(rest) => {
                    if self.verify_move_numbers && !self.starts_with_current_move_number(text) {
                        return Err(tokens::unclosed_comment());
                    }
                    after
                }
                b';' | b'%' => tokens::skip_line(rest),
                b'(' => tokens::skip_variation(rest)?,
                // A numeric annotation glyph, such as `$6`.
                b'$' => tokens::skip_digits(rest),
                b'*' => return end_game(Outcome::Undecided, rest),
                _ if tokens::is_word_byte(byte) => {
                    let (word, after) = tokens::split_word(text);
                    if self.try_play(word) {
                        after
                    } else if let Some((outcome, after)) = tokens::split_result(text) {
                        return end_game(outcome, after);
                    } else {
                        self.read_unusual_word(word, after)?
                    }
                }
                _ => rest,
            };
        }
    }

    /// The fast path. Reads moves for as long as they look like a dump's, `12... Nf6+ { [%clk 0:02:58] } `,
    /// where the number and the clock may be missing. Returns what follows, for the general rules to read.
    #[inline]
    fn read_dump_moves<'a>(&mut self, mut text: &'a [u8]) -> &'a [u8] {
        loop {
            let mut unnumbered = text;
            if let [b'1'..=b'9', ..] = text {
                let Some(after_number) = tokens::skip_move_number(text) else { return text };
                unnumbered = after_number;
            }
            let Some(&head) = unnumbered.first_chunk() else { return text };
            let length = tokens::first_space(head);
            // From `e4` to `exd8=Q+`.
            if !(2..=7).contains(&length) {
                return text;
            }
            let has_check_sign = unnumbered[length - 1] == b'+';
            let word = &unnumbered[..length - usize::from(has_check_sign)];
            if !self.try_play(word) {
                return text;
            }
            text = &unnumbered[length + 1..];
            if let Some((clock, rest)) = tokens::split_dump_clock(text) {
                self.clocks.set(self.moves.len(), clock);
                text = rest;
            }
        }
    }

    /// Plays `word` if it is a legal move, and returns whether it was.
    #[inline(always)]
    fn try_play(&mut self, word: &[u8]) -> bool {
        let Some(played) = notation::read(&self.position, word) else { return false };
        self.moves.push(PackedMove::new(played));
        self.position.play_unchecked(played);
        true
    }

    /// Takes the last move's clock from the comment whose text starts `text`, and returns what follows.
    #[inline]
    fn read_comment<'a>(&mut self, text: &'a [u8]) -> Result<&'a [u8], Skip> {
        let (comment, rest) = tokens::split_comment(text)?;
        self.verify_move_numbers |= comment.contains(&b'{');
        self.clocks.read_comment(self.moves.len(), comment);
        Ok(rest)
    }

    /// Reads a rare spelling of a move, or skips an annotation. Any other word is an illegal move.
    #[cold]
    fn read_unusual_word<'a>(&mut self, word: &[u8], after: &'a [u8]) -> Result<&'a [u8], Skip> {
        // A promotion written as `cxb8(Q)`.
        if let [b'(', piece, b')', rest @ ..] = after
            && self.try_play(&[word, &[*piece]].concat())
        {
            return Ok(rest);
        }
        // "e.p." is cut at its full stops, and may be joined to its move.
        if let Some(rest) = after.strip_prefix(b".p")
            && let Some(capture) = word.strip_suffix(b"e")
            && (capture.is_empty() || self.try_play(capture))
        {
            return Ok(rest);
        }
        if is_annotation(word) {
            return Ok(after);
        }
        if let Some(capture) = word.strip_suffix(b"ep")
            && self.try_play(capture)
        {
            return Ok(after);
        }
        Err(self.illegal_move(word))
    }

    /// The number of the move that is to be played next.
    fn move_number(&self) -> usize {
        self.moves.len() / 2 + 1
    }

    fn starts_with_current_move_number(&self, text: &[u8]) -> bool {
        text.starts_with(format!("{}.", self.move_number()).as_bytes())
    }

    fn illegal_move(&self, word: &[u8]) -> Skip {
        let dots = if self.moves.len().is_multiple_of(2) { "." } else { "..." };
        let quoted = ascii::decode(&word[..word.len().min(MAX_QUOTED_BYTES)]);
        let mut detail = format!("{}{dots} {quoted}", self.move_number());
        if let Some(language) = foreign::language_of(word) {
            detail += &format!(
                ", which seems to be in {language}: export the games with the English letters K, Q, R, B and N"
            );
        }
        SkipReason::IllegalMove.with_detail(detail)
    }
}

/// Whether `word` is one that annotators put between moves.
fn is_annotation(word: &[u8]) -> bool {
    let is_null_move = word == b"--";
    let is_evaluation_symbol = word.iter().all(|byte| b"=-/~&".contains(byte)) && !is_null_move;
    let is_move_number = word.iter().all(u8::is_ascii_digit) && word[0] != b'0';
    let is_abbreviation = matches!(word, b"ep" | b"D" | b"N" | b"TN" | b"mate" | b"ch");
    is_evaluation_symbol || is_move_number || is_abbreviation
}

/// Checks the text after a result. It is ignored as a footer or the next game's title, so a game there
/// would be lost silently.
fn end_game(outcome: Outcome, rest: &[u8]) -> Result<Option<Outcome>, Skip> {
    let rest = rest.trim_ascii_start();
    if rest.starts_with(b"1.") && boundary::starts_with_first_move(rest) {
        return Err(SkipReason::IllegalMove.with_detail("another game follows the result on the same line"));
    }
    if rest.starts_with(b"{\"") && memmem::find(rest, b"\":").is_some() {
        let detail = "JSON follows the result, and is not read: give it as a file of its own";
        return Err(SkipReason::IllegalMove.with_detail(detail));
    }
    Ok(Some(outcome))
}
