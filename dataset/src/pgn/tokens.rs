//! The small pieces of PGN syntax. Each function reads from the start of a slice.

use chessprint_games::{Clock, Outcome};
use memchr::{memchr, memchr_iter, memchr2, memmem};

use super::skip::{Skip, SkipReason};

/// The lengths of the shortest result, `1-0`, and the longest, `1/2 - 1/2`.
const MIN_RESULT_BYTES: usize = 3;
const MAX_RESULT_BYTES: usize = 9;

/// For each byte, whether it can be part of a word of movetext.
const IS_WORD_BYTE: [bool; 256] = {
    const PUNCTUATION: &[u8] = b"{}();$.,+#!?*";
    let mut table = [false; 256];
    let mut byte = b' ' as usize + 1;
    while byte < table.len() {
        table[byte] = true;
        byte += 1;
    }
    let mut index = 0;
    while index < PUNCTUATION.len() {
        table[PUNCTUATION[index] as usize] = false;
        index += 1;
    }
    table
};

#[inline]
pub(super) fn is_word_byte(byte: u8) -> bool {
    IS_WORD_BYTE[usize::from(byte)]
}

/// The word that `text` starts with, and what follows it.
#[inline]
pub(super) fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let length = text.iter().take_while(|&&byte| is_word_byte(byte)).count();
    text.split_at(length)
}

/// The index of the first space or control character among eight bytes, or 8, without a branch for each.
#[inline(always)]
pub(super) fn first_space(bytes: [u8; 8]) -> usize {
    const FIRST_PRINTABLE: u64 = u64::from_le_bytes([b' ' + 1; 8]);
    const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);
    let bytes = u64::from_le_bytes(bytes);
    // The subtraction sets the high bit of a smaller byte. `!bytes` leaves out those that had it already.
    let spaces = bytes.wrapping_sub(FIRST_PRINTABLE) & !bytes & HIGH_BITS;
    spaces.trailing_zeros() as usize / 8
}

/// The first position from `at` on that is past white space, the control characters that editors leave,
/// and UTF-8's byte order marks and no-break spaces.
#[inline]
pub(super) fn skip_space(text: &[u8], at: usize) -> usize {
    let mut rest = &text[at..];
    while let [0..=b' ', after @ ..] | [0xef, 0xbb, 0xbf, after @ ..] | [0xc2, 0xa0, after @ ..] = rest {
        rest = after;
    }
    text.len() - rest.len()
}

#[inline]
pub(super) fn skip_digits(mut text: &[u8]) -> &[u8] {
    while let [b'0'..=b'9', rest @ ..] = text {
        text = rest;
    }
    text
}

/// What follows the digits and dots of a move number, or `None` if there is no dot.
#[inline]
pub(super) fn skip_move_number(text: &[u8]) -> Option<&[u8]> {
    let dots = skip_digits(text);
    dots.strip_prefix(b"... ").or_else(|| dots.strip_prefix(b". ")).or_else(|| dots.strip_prefix(b"."))
}

/// Whether `text` starts with a comment that runs to the end of its line.
#[inline]
pub(super) fn is_line_comment(text: &[u8]) -> bool {
    matches!(text.first(), Some(b'%' | b';'))
}

/// The number of bytes before the first line break.
#[inline]
pub(super) fn line_length(text: &[u8]) -> usize {
    memchr2(b'\n', b'\r', text).unwrap_or(text.len())
}

pub(super) fn skip_line(text: &[u8]) -> &[u8] {
    &text[line_length(text)..]
}

/// The clock in a comment that is exactly as dumps write it, `{ [%clk 0:02:58] } `, and what follows.
#[inline]
pub(super) fn split_dump_clock(text: &[u8]) -> Option<(Clock, &[u8])> {
    const SECONDS_PER_DIGIT: [u64; 5] = [3600, 600, 60, 10, 1];
    let (time, rest) = text.strip_prefix(b"{ [%clk ")?.split_first_chunk()?;
    let &[hours, b':', ten_minutes, minutes, b':', ten_seconds, seconds] = time else { return None };
    let digits =
        [hours, ten_minutes, minutes, ten_seconds, seconds].map(|digit| u64::from(digit.wrapping_sub(b'0')));
    let rest = rest.strip_prefix(b"] } ")?;
    if !digits.iter().all(|&digit| digit < 10) {
        return None;
    }
    let total_seconds: u64 = digits.iter().zip(SECONDS_PER_DIGIT).map(|(digit, unit)| digit * unit).sum();
    Some((Clock::from_centiseconds(100 * total_seconds), rest))
}

/// The time in the first such command, as `%clk`, anywhere in a comment's text.
#[inline]
pub(super) fn time_in_comment(comment: &[u8], command: &[u8]) -> Option<Clock> {
    let time = memchr_iter(b'%', comment).find_map(|at| comment[at..].strip_prefix(command))?;
    let end = memchr(b']', time)?;
    Clock::parse(time[..end].trim_ascii())
}

/// The win or draw that `text` starts with, and what follows it. The longest spelling is taken.
pub(super) fn split_result(text: &[u8]) -> Option<(Outcome, &[u8])> {
    let longest = text.iter().take(MAX_RESULT_BYTES).take_while(|byte| b"012/-: ".contains(byte)).count();
    for length in (MIN_RESULT_BYTES..=longest).rev() {
        let (result, rest) = text.split_at(length);
        let splits_a_word = rest.first().is_some_and(|&byte| is_word_byte(byte));
        if !splits_a_word
            && let Some(outcome) = Outcome::parse(result)
            && outcome.half_points().is_some()
        {
            return Some((outcome, rest));
        }
    }
    None
}

pub(super) fn unclosed_comment() -> Skip {
    SkipReason::Truncated.with_detail("a comment is never closed")
}

/// A comment's text, and what follows its closing brace. `text` starts after the opening brace.
pub(super) fn split_comment(text: &[u8]) -> Result<(&[u8], &[u8]), Skip> {
    let first_brace = memchr2(b'{', b'}', text).ok_or_else(unclosed_comment)?;
    let mut end = first_brace;
    if text[first_brace] == b'{' {
        end = memchr(b'}', text).ok_or_else(unclosed_comment)?;
        // A command after a second opening brace belongs to a later move's comment, so moves were swallowed.
        if memmem::find(&text[first_brace..end], b"[%").is_some() {
            return Err(unclosed_comment());
        }
    }
    Ok((&text[..end], &text[end + 1..]))
}

/// What follows a variation. `text` starts after its opening parenthesis.
pub(super) fn skip_variation(mut text: &[u8]) -> Result<&[u8], Skip> {
    let mut depth = 1_usize;
    while let Some((&byte, rest)) = text.split_first() {
        text = rest;
        match byte {
            b'{' => (_, text) = split_comment(text)?,
            b';' => text = skip_line(text),
            b'(' => depth += 1,
            b')' if depth == 1 => return Ok(text),
            b')' => depth -= 1,
            _ => {}
        }
    }
    Err(SkipReason::Truncated.with_detail("a variation is never closed"))
}
