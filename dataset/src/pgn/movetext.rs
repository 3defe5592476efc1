use chessprint_games::{Clock, Outcome, PackedMove, notation};
use memchr::{memchr, memchr2, memmem};
use shakmaty::{Chess, Position};

use super::{Reason, Skip, ascii, boundary};

/// The bytes that a word of movetext is made of.
const IN_WORD: [bool; 256] = {
    let mut table = [true; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = !matches!(
            byte as u8,
            0..=b' '
                | b'{'
                | b'}'
                | b'('
                | b')'
                | b';'
                | b'$'
                | b'.'
                | b','
                | b'+'
                | b'#'
                | b'!'
                | b'?'
                | b'*'
        );
        byte += 1;
    }
    table
};

/// Reads main lines. It keeps its buffers from game to game.
#[derive(Default)]
pub struct Replayer {
    position: Chess,
    moves: Vec<PackedMove>,
    /// As far as the last move that has a clock.
    clocks: Vec<Clock>,
}

impl Replayer {
    /// The moves last read, and either no clocks or one for each move.
    pub(super) fn line(&self) -> (&[PackedMove], &[Clock]) {
        (&self.moves, &self.clocks)
    }

    /// Reads one game's movetext, and returns the result that ends it.
    pub(super) fn read(&mut self, text: &[u8]) -> Result<Option<Outcome>, Skip> {
        let ending = match self.read_ascii(text) {
            Err(_) if !text.is_ascii() => self.read_ascii(&ascii::plain(text)),
            ending => ending,
        };
        if !self.clocks.is_empty() {
            self.clocks.resize(self.moves.len(), Clock::ABSENT);
        }
        ending
    }

    fn read_ascii(&mut self, mut text: &[u8]) -> Result<Option<Outcome>, Skip> {
        self.position = Chess::default();
        self.moves.clear();
        self.clocks.clear();
        while let Some((&byte, rest)) = text.split_first() {
            text = match byte {
                b'{' => self.comment(rest)?,
                b'1'..=b'9' if let Some(after) = move_number(rest) => after,
                b';' | b'%' => rest_of_line(rest),
                b'(' => variation(rest)?,
                b'$' => &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..],
                b'*' => return end(Outcome::Undecided, rest),
                _ if IN_WORD[usize::from(byte)] => {
                    let (word, after) =
                        text.split_at(text.iter().take_while(|&&byte| IN_WORD[usize::from(byte)]).count());
                    if self.play(word) {
                        after
                    } else if let Some((outcome, after)) = result(text) {
                        return end(outcome, after);
                    } else {
                        self.odd_word(word, after)?
                    }
                }
                _ => rest,
            };
        }
        Ok(None)
    }

    #[inline]
    fn play(&mut self, word: &[u8]) -> bool {
        let Some(played) = notation::read(&self.position, word) else { return false };
        self.moves.push(PackedMove::new(played));
        self.position.play_unchecked(played);
        true
    }

    /// Takes the last move's clock from the comment whose text starts `text`, and returns what follows.
    #[inline]
    fn comment<'a>(&mut self, text: &'a [u8]) -> Result<&'a [u8], Skip> {
        // Nearly every comment in a dump is a clock and no more.
        if let Some(
            [
                h @ b'0'..=b'9',
                b':',
                m0 @ b'0'..=b'9',
                m1 @ b'0'..=b'9',
                b':',
                s0 @ b'0'..=b'9',
                s1 @ b'0'..=b'9',
                b']',
                b' ',
                b'}',
                rest @ ..,
            ],
        ) = text.strip_prefix(b" [%clk ")
        {
            let digit = |byte: &u8| u64::from(byte - b'0');
            let seconds = digit(h) * 3600 + digit(m0) * 600 + digit(m1) * 60 + digit(s0) * 10 + digit(s1);
            self.set_clock(Clock::from_centiseconds(seconds * 100));
            return Ok(rest);
        }
        let (comment, rest) = split_comment(text)?;
        let command = memchr::memchr_iter(b'%', comment).find_map(|at| comment[at..].strip_prefix(b"%clk"));
        if let Some(clock) = command.and_then(|time| Clock::parse(time[..memchr(b']', time)?].trim_ascii())) {
            self.set_clock(clock);
        }
        Ok(rest)
    }

    #[inline]
    fn set_clock(&mut self, clock: Clock) {
        if self.clocks.len() < self.moves.len() {
            self.clocks.resize(self.moves.len() - 1, Clock::ABSENT);
            self.clocks.push(clock);
        }
    }

    /// Passes over what annotators put between moves. Anything else is a move that cannot be played.
    #[cold]
    fn odd_word<'a>(&mut self, word: &[u8], after: &'a [u8]) -> Result<&'a [u8], Skip> {
        if let [b'(', piece, b')', rest @ ..] = after
            && self.play(&[word, &[*piece]].concat())
        {
            return Ok(rest);
        }
        // "e.p." is cut at its full stops, and may be joined to its move.
        if let Some(rest) = after.strip_prefix(b".p")
            && word.strip_suffix(b"e").is_some_and(|played| played.is_empty() || self.play(played))
        {
            return Ok(rest);
        }
        let is_null_move = word == b"--";
        let is_sign = word.iter().all(|byte| b"=-/".contains(byte)) && !is_null_move;
        let is_move_number = word.iter().all(u8::is_ascii_digit) && word[0] != b'0';
        let is_remark = matches!(word, b"ep" | b"N" | b"TN" | b"mate" | b"ch");
        if is_sign
            || is_move_number
            || is_remark
            || word.strip_suffix(b"ep").is_some_and(|played| self.play(played))
        {
            return Ok(after);
        }
        let (number, dots) = (self.moves.len() / 2 + 1, [".", "..."][self.moves.len() % 2]);
        Err(Reason::IllegalMove
            .because(format!("{number}{dots} {}", ascii::decode(&word[..word.len().min(24)]))))
    }
}

/// What follows a move number, whose first digit has been read.
#[inline]
fn move_number(mut text: &[u8]) -> Option<&[u8]> {
    while let [b'0'..=b'9', rest @ ..] = text {
        text = rest;
    }
    text.strip_prefix(b"... ").or_else(|| text.strip_prefix(b". ")).or_else(|| text.strip_prefix(b"."))
}

/// The result that `text` starts with, and what follows it.
fn result(text: &[u8]) -> Option<(Outcome, &[u8])> {
    let length = text.iter().take(9).take_while(|byte| b"012/-: ".contains(byte)).count();
    let is_whole = |end: usize| !text.get(end).is_some_and(|&byte| IN_WORD[usize::from(byte)]);
    (3..=length).rev().filter(|&end| is_whole(end)).find_map(|end| {
        let outcome = Outcome::parse(&text[..end]).filter(|outcome| outcome.half_points().is_some())?;
        Some((outcome, &text[end..]))
    })
}

/// Text after the result is a footer or the next game's title. Moves there would be lost unseen.
fn end(outcome: Outcome, rest: &[u8]) -> Result<Option<Outcome>, Skip> {
    let rest = rest.trim_ascii_start();
    if rest.starts_with(b"1.") && boundary::opens_moves(rest) {
        return Err(Reason::IllegalMove.because("another game follows the result on the same line"));
    }
    Ok(Some(outcome))
}

fn rest_of_line(text: &[u8]) -> &[u8] {
    &text[memchr2(b'\n', b'\r', text).unwrap_or(text.len())..]
}

/// A comment's text, and what follows its closing brace.
fn split_comment(text: &[u8]) -> Result<(&[u8], &[u8]), Skip> {
    let unclosed = || Reason::Truncated.because("a comment is never closed");
    let brace = memchr2(b'{', b'}', text).ok_or_else(unclosed)?;
    let close = if text[brace] == b'}' { brace } else { memchr(b'}', text).ok_or_else(unclosed)? };
    // A command after a second opening brace belongs to a later move's comment, so moves were swallowed.
    if brace < close && memmem::find(&text[brace..close], b"[%").is_some() {
        return Err(unclosed());
    }
    Ok((&text[..close], &text[close + 1..]))
}

/// What follows the variation whose text starts `text`.
fn variation(mut text: &[u8]) -> Result<&[u8], Skip> {
    let mut depth = 1_usize;
    while let Some((&byte, rest)) = text.split_first() {
        text = rest;
        match byte {
            b'{' => text = split_comment(text)?.1,
            b';' => text = rest_of_line(text),
            b'(' => depth += 1,
            b')' if depth == 1 => return Ok(text),
            b')' => depth -= 1,
            _ => {}
        }
    }
    Err(Reason::Truncated.because("a variation is never closed"))
}
