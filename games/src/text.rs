//! What the parsers of PGN's tags and comments share. They work on bytes, which need not be UTF-8.

/// More could overflow a `u32`.
const MAX_DIGITS: usize = 9;

/// Reads one to nine decimal digits, with no sign or space.
pub(crate) fn parse_digits(digits: &[u8]) -> Option<u32> {
    if !(1..=MAX_DIGITS).contains(&digits.len()) {
        return None;
    }
    let mut number = 0;
    for &digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        number = number * 10 + u32::from(digit - b'0');
    }
    Some(number)
}

/// The text before and after the first `separator`, like [`str::split_once`].
pub(crate) fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let index = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..index], &text[index + 1..]))
}
