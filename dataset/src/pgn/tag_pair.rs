//! The syntax of one `[Name "value"]`.

use memchr::{memchr2, memchr3};

use super::tags::Tag;

/// Quotes that word processors and people put in place of `"`.
const OTHER_QUOTES: [&[u8]; 7] =
    ["“".as_bytes(), "”".as_bytes(), "„".as_bytes(), b"\x93", b"\x94", b"'", b"\""];

pub(super) struct TagPair<'a> {
    pub name: &'a [u8],
    /// With its escapes.
    pub value: &'a [u8],
    /// The bytes that the pair takes.
    pub length: usize,
    pub is_closed: bool,
}

/// The name of the pair that `text` starts with, and what follows the name and its spaces.
#[inline]
fn name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let inner = skip_blanks(text.strip_prefix(b"[")?);
    let length = inner.iter().position(|byte| !(byte.is_ascii_alphanumeric() || b"_-".contains(byte)));
    let (name, rest) = inner.split_at(length.unwrap_or(inner.len()));
    name.first()?.is_ascii_alphabetic().then(|| (name, skip_blanks(rest)))
}

/// Whether `text` starts with a pair whose value is in quotes of some kind, or whose name is well known.
pub(super) fn starts(text: &[u8]) -> bool {
    name(text).is_some_and(|(name, rest)| {
        OTHER_QUOTES.iter().any(|quote| rest.starts_with(quote)) || Tag::named(name).is_some()
    })
}

/// Reads the pair that `text` starts with. Quotes inside the value need not be escaped.
#[inline]
pub(super) fn read(text: &[u8]) -> Option<TagPair<'_>> {
    let (name, rest) = name(text)?;
    let offset = text.len() - rest.len();
    if let Some(quoted) = rest.strip_prefix(b"\"") {
        let mut from = 0;
        while let Some(at) = memchr3(b'"', b'\n', b'\r', &quoted[from..]).map(|found| from + found) {
            if quoted[at] != b'"' {
                break;
            }
            if let Some(after) = skip_blanks(&quoted[at + 1..]).strip_prefix(b"]")
                && (!quoted[..at].ends_with(b"\\") || matches!(after.first(), None | Some(b'\n' | b'\r')))
            {
                return Some(TagPair {
                    name,
                    value: &quoted[..at],
                    length: text.len() - after.len(),
                    is_closed: true,
                });
            }
            from = at + 1;
        }
    }
    let line = &rest[..memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
    let inside = line.trim_ascii_end().strip_suffix(b"]");
    let value = inside.unwrap_or(line).trim_ascii();
    let value = OTHER_QUOTES.iter().find_map(|quote| value.strip_prefix(*quote)).unwrap_or(value);
    let value = OTHER_QUOTES.iter().find_map(|quote| value.strip_suffix(*quote)).unwrap_or(value);
    Some(TagPair { name, value, length: offset + line.len(), is_closed: inside.is_some() })
}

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
