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
    /// A comment held a second opening brace, so it may have swallowed moves. Move numbers would show it.
    checks_numbers: bool,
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
        self.checks_numbers = false;
        loop {
            if !self.checks_numbers {
                text = self.usual_moves(text);
            }
            let Some((&byte, rest)) = text.split_first() else { return Ok(None) };
            text = match byte {
                b'{' => self.comment(rest)?,
                b'1'..=b'9' if let Some(after) = move_number(rest) => {
                    if self.checks_numbers
                        && !text.starts_with(format!("{}.", self.moves.len() / 2 + 1).as_bytes())
                    {
                        return Err(unclosed_comment());
                    }
                    after
                }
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
    }

    /// Reads moves for as long as they look like a dump's, `12... Nf6+ { [%clk 0:02:58] } `, where the
    /// number and the clock may be missing. Returns what follows, for the general rules to read.
    #[inline]
    fn usual_moves<'a>(&mut self, mut text: &'a [u8]) -> &'a [u8] {
        loop {
            let numbered = if text.first().is_some_and(|byte| (b'1'..=b'9').contains(byte)) {
                move_number(text)
            } else {
                Some(text)
            };
            let Some((head, start)) = numbered.and_then(|start| Some((start.first_chunk::<8>()?, start)))
            else {
                return text;
            };
            // The first space or control character among eight bytes, without a branch for each.
            let bytes = u64::from_le_bytes(*head);
            let spaces = bytes.wrapping_sub(0x2121_2121_2121_2121) & !bytes & 0x8080_8080_8080_8080;
            let length @ 2..=7 = spaces.trailing_zeros() as usize / 8 else { return text };
            let word = &start[..length - usize::from(start[length - 1] == b'+')];
            if !self.play(word) {
                return text;
            }
            text = &start[length + 1..];
            if let Some((clock, rest)) = dump_clock(text) {
                self.set_clock(clock);
                text = rest;
            }
        }
    }

    #[inline(always)]
    fn play(&mut self, word: &[u8]) -> bool {
        let Some(played) = notation::read(&self.position, word) else { return false };
        self.moves.push(PackedMove::new(played));
        self.position.play_unchecked(played);
        true
    }

    /// Takes the last move's clock from the comment whose text starts `text`, and returns what follows.
    #[inline]
    fn comment<'a>(&mut self, text: &'a [u8]) -> Result<&'a [u8], Skip> {
        let (comment, rest) = split_comment(text)?;
        self.checks_numbers |= comment.contains(&b'{');
        let command = memchr::memchr_iter(b'%', comment).find_map(|at| comment[at..].strip_prefix(b"%clk"));
        if let Some(clock) = command.and_then(|time| Clock::parse(time[..memchr(b']', time)?].trim_ascii())) {
            self.set_clock(clock);
        }
        Ok(rest)
    }

    #[inline(always)]
    fn set_clock(&mut self, clock: Clock) {
        if self.clocks.len() + 1 == self.moves.len() {
            self.clocks.push(clock);
        } else if self.clocks.len() < self.moves.len() {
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

/// The clock in a comment that is exactly as dumps write it, and what follows.
#[inline]
fn dump_clock(text: &[u8]) -> Option<(Clock, &[u8])> {
    let (&[h, b':', m0, m1, b':', s0, s1], rest) = text.strip_prefix(b"{ [%clk ")?.split_first_chunk()?
    else {
        return None;
    };
    let digits = [h, m0, m1, s0, s1].map(|digit| u64::from(digit.wrapping_sub(b'0')));
    let seconds: u64 = digits.iter().zip([3600, 600, 60, 10, 1]).map(|(digit, unit)| digit * unit).sum();
    let rest = rest.strip_prefix(b"] } ").filter(|_| digits.iter().all(|&digit| digit < 10))?;
    Some((Clock::from_centiseconds(100 * seconds), rest))
}

/// What follows the digits and dots of a move number.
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
    if rest.starts_with(b"{\"") && memmem::find(rest, b"\":").is_some() {
        return Err(Reason::IllegalMove
            .because("JSON follows the result, and is not read: give it as a file of its own"));
    }
    Ok(Some(outcome))
}

fn rest_of_line(text: &[u8]) -> &[u8] {
    &text[memchr2(b'\n', b'\r', text).unwrap_or(text.len())..]
}

fn unclosed_comment() -> Skip {
    Reason::Truncated.because("a comment is never closed")
}

/// A comment's text, and what follows its closing brace.
fn split_comment(text: &[u8]) -> Result<(&[u8], &[u8]), Skip> {
    let brace = memchr2(b'{', b'}', text).ok_or_else(unclosed_comment)?;
    let close = if text[brace] == b'}' { brace } else { memchr(b'}', text).ok_or_else(unclosed_comment)? };
    // A command after a second opening brace belongs to a later move's comment, so moves were swallowed.
    if brace < close && memmem::find(&text[brace..close], b"[%").is_some() {
        return Err(unclosed_comment());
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
