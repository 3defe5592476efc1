//! Text that is not ASCII: names in either encoding, and what word processors do to moves.

use std::borrow::Cow;

/// UTF-8 where it is valid, else Windows-1252. Files that were joined can hold both.
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::from)
}

/// `text` with each typographic sign replaced by what PGN writes for it.
pub(super) fn plain(text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    // Word by word, so that a comment in another encoding does not spoil the moves.
    for word in text.split_inclusive(u8::is_ascii_whitespace) {
        for sign in decode(word).chars() {
            match sign {
                '\0'..='\x7f' => plain.push(sign as u8),
                _ => plain.extend(replacement(sign).bytes()),
            }
        }
    }
    plain
}

fn replacement(sign: char) -> &'static str {
    match sign {
        '½' => "1/2",
        '‐'..='―' | '−' => "-",
        '…' => "...",
        '×' => "x",
        '♔' | '♚' => "K",
        '♕' | '♛' => "Q",
        '♖' | '♜' => "R",
        '♗' | '♝' => "B",
        '♘' | '♞' => "N",
        '♙' | '♟' | '\u{fe0e}' | '\u{fe0f}' | '\u{200b}' => "",
        _ if sign.is_alphanumeric() && !matches!(sign, '²' | '³') => "~",
        // Spaces of every width, byte order marks, daggers and evaluation signs.
        _ => " ",
    }
}
