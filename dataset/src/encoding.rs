//! Recognising the character encoding of a file.

use anyhow::Result;
use chessprint_config::{self as config, misuse};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Decodes a small text file in any of the encodings that games may have.
pub fn decode_text(bytes: &[u8]) -> String {
    let encoding = match detect_utf16(bytes) {
        Some(utf16) => utf16,
        None if str::from_utf8(bytes).is_ok() => UTF_8,
        None => WINDOWS_1252,
    };
    let (text, _encoding_used, _had_errors) = encoding.decode(bytes);
    text.into_owned()
}

/// The encoding of `sources.encoding`, if that is set.
pub(crate) fn named_encoding(settings: &config::Sources) -> Result<Option<&'static Encoding>> {
    let name = &settings.encoding;
    if name.is_empty() {
        return Ok(None);
    }
    let Some(encoding) = Encoding::for_label_no_replacement(name.as_bytes()) else {
        misuse!(
            "--encoding {name:?} is not known: give a name such as windows-1251, koi8-r, iso-8859-2 or shift_jis"
        );
    };
    Ok(Some(encoding))
}

/// Recognises UTF-16 by its byte order mark, or else by the zero byte beside each ASCII letter.
pub(crate) fn detect_utf16(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    }
}
