//! The syntax of one `[Name "value"]`.

use memchr::memchr3;

use super::{tags::Tag, tokens::line_length};

/// `"`, and what word processors and people put in its place, in UTF-8 and in Windows-1252.
const QUOTES: [&[u8]; 7] = ["“".as_bytes(), "”".as_bytes(), "„".as_bytes(), b"\x93", b"\x94", b"'", b"\""];

pub(super) struct TagPair<'a> {
    pub name: &'a [u8],
    /// With its escapes.
    pub value: &'a [u8],
    /// The bytes that the whole pair takes.
    pub length: usize,
    /// Whether it ends in `]`.
    pub is_closed: bool,
}

/// Whether `text` starts with a pair whose value is in quotes of some kind, or whose name is well known.
pub(super) fn starts(text: &[u8]) -> bool {
    let Some((name, rest)) = split_name(text) else { return false };
    QUOTES.iter().any(|quote| rest.starts_with(quote)) || Tag::named(name).is_some()
}

/// Reads the pair that `text` starts with.
#[inline]
pub(super) fn read(text: &[u8]) -> Option<TagPair<'_>> {
    let (name, rest) = split_name(text)?;
    if let Some((value, after)) = split_quoted_value(rest) {
        return Some(TagPair { name, value, length: text.len() - after.len(), is_closed: true });
    }
    // A malformed pair takes the rest of its line.
    let (line, after) = rest.split_at(line_length(rest));
    let inside_brackets = line.trim_ascii_end().strip_suffix(b"]");
    Some(TagPair {
        name,
        value: strip_quotes(inside_brackets.unwrap_or(line).trim_ascii()),
        length: text.len() - after.len(),
        is_closed: inside_brackets.is_some(),
    })
}

/// The name of the pair that `text` starts with, and what follows the name and its spaces.
#[inline]
fn split_name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let inner = skip_blanks(text.strip_prefix(b"[")?);
    let length = inner.iter().position(|byte| !(byte.is_ascii_alphanumeric() || b"_-".contains(byte)));
    let (name, rest) = inner.split_at(length.unwrap_or(inner.len()));
    if !name.first()?.is_ascii_alphabetic() {
        return None;
    }
    Some((name, skip_blanks(rest)))
}

/// The value of a `"value"]` on one line, and what follows. Quotes inside the value need not be escaped.
#[inline]
fn split_quoted_value(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let quoted = text.strip_prefix(b"\"")?;
    let mut from = 0;
    loop {
        let end = from + memchr3(b'"', b'\n', b'\r', &quoted[from..])?;
        if quoted[end] != b'"' {
            return None;
        }
        let value = &quoted[..end];
        // At the end of a line, `\"]` is a value that ends in a backslash, and not an escaped quote.
        if let Some(after) = skip_blanks(&quoted[end + 1..]).strip_prefix(b"]")
            && (!value.ends_with(b"\\") || matches!(after.first(), None | Some(b'\n' | b'\r')))
        {
            return Some((value, after));
        }
        from = end + 1;
    }
}

/// Removes at most one quote of any kind from each end.
fn strip_quotes(value: &[u8]) -> &[u8] {
    let value = QUOTES.iter().find_map(|quote| value.strip_prefix(*quote)).unwrap_or(value);
    QUOTES.iter().find_map(|quote| value.strip_suffix(*quote)).unwrap_or(value)
}

/// Skips spaces, tabs, and no-break spaces in Windows-1252 or UTF-8.
#[inline]
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | 0xa0, rest @ ..] | [0xc2, 0xa0, rest @ ..] = text {
        text = rest;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_values_are_read_whole() {
        for (text, value) in [
            (r#"[White "O'Elm, \"Red\" [FM]"] 1. e4"#, r#"O'Elm, \"Red\" [FM]"#),
            (r#"[Event "The "Oak" Open"]"#, r#"The "Oak" Open"#),
            (r#"[ White  "a" ][Black "b"]"#, "a"),
            ("[Site \"C:\\\"]\n", "C:\\"),
            ("[White “alder”]\n", "alder"),
            ("[Round 3]\r", "3"),
            ("[White \"alder\n[Black \"birch\"]", "alder"),
        ] {
            assert_eq!(read(text.as_bytes()).unwrap().value, value.as_bytes(), "{text}");
        }
        assert!(read(b"[%clk 0:03:00]").is_none());
    }
}
