//! Text and numbers as messages show them.

use std::borrow::Cow;

/// Escapes control characters, so that text from a file cannot forge a log line or drive a terminal.
///
/// ```
/// assert_eq!(chessprint_telemetry::printable("Zoë\n\x1b[2J"), "Zoë\\n\\u{1b}[2J");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Control characters, Unicode's line and paragraph separators, those that change the direction of text, and its
/// noncharacters, which XML and HTML do not allow.
fn needs_escape(character: char) -> bool {
    let ends_a_plane = u32::from(character) & 0xfffe == 0xfffe;
    character.is_control()
        || ends_a_plane
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fdd0}'..='\u{fdef}')
}

/// A number with its noun.
///
/// ```
/// use chessprint_telemetry::counted;
/// assert_eq!(counted(1_u8, "game"), "1 game");
/// assert_eq!(counted(64_501, "game"), "64,501 games");
/// ```
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", indicatif::HumanCount(count))
}

/// A size in KiB, MiB and so on.
pub fn bytes(size: u64) -> String {
    indicatif::HumanBytes(size).to_string()
}

/// Seconds as a person would say them.
///
/// ```
/// use chessprint_telemetry::duration;
/// assert_eq!(duration(7.4), "7 s");
/// assert_eq!(duration(130.0), "2 min 10 s");
/// assert_eq!(duration(90_000.0), "25 h 0 min");
/// ```
pub fn duration(seconds: f32) -> String {
    match seconds as u64 {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}
