//! Text that is not ASCII: names in either encoding, and what word processors do to moves.

use std::borrow::Cow;

use encoding_rs::WINDOWS_1252;

/// UTF-8 where it is valid, else Windows-1252. Files that were concatenated can hold both.
#[inline]
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Cow::Borrowed(text);
    }
    let (text, _had_errors) = WINDOWS_1252.decode_without_bom_handling(bytes);
    text
}

/// `text` with each typographic character replaced by the ASCII that PGN writes for it.
pub(super) fn transliterate(text: &[u8]) -> Vec<u8> {
    let mut ascii = Vec::with_capacity(text.len());
    // Word by word, so that a comment in another encoding does not spoil the moves.
    for word in text.split_inclusive(u8::is_ascii_whitespace) {
        for character in decode(word).chars() {
            if character.is_ascii() {
                ascii.push(character as u8);
            } else {
                ascii.extend(replacement(character).bytes());
            }
        }
    }
    ascii
}

fn replacement(character: char) -> &'static str {
    match character {
        '½' => "1/2",
        '‐'..='―' | '−' => "-",
        '…' => "...",
        '×' => "x",
        '♔' | '♚' => "K",
        '♕' | '♛' => "Q",
        '♖' | '♜' => "R",
        '♗' | '♝' => "B",
        '♘' | '♞' => "N",
        // Pawns have no letter. The rest are variation selectors and the zero-width space.
        '♙' | '♟' | '\u{fe0e}' | '\u{fe0f}' | '\u{200b}' => "",
        // Any other letter must keep its word from being read as a move.
        _ if character.is_alphanumeric() && !matches!(character, '²' | '³') => "^",
        // Spaces of every width, byte order marks, daggers and evaluation symbols.
        _ => " ",
    }
}
