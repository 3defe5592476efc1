use std::borrow::Cow;

/// Escapes control characters, so that text from a file cannot forge a log line or drive a terminal.
///
/// ```
/// assert_eq!(chessprint_telemetry::printable("Zoë\n\x1b[2J"), "Zoë\\n\\u{1b}[2J");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A number with its noun.
///
/// ```
/// use chessprint_telemetry::counted;
/// assert_eq!((counted(1_u8, "game"), counted(64_501, "game")), ("1 game".into(), "64,501 games".into()));
/// ```
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// A size in KiB, MiB and so on.
pub fn bytes(size: u64) -> String {
    indicatif::HumanBytes(size).to_string()
}

/// Seconds as a person would say them.
///
/// ```
/// use chessprint_telemetry::duration;
/// assert_eq!([duration(7.4), duration(130.0), duration(90_000.0)], ["7 s", "2 min 10 s", "25 h 0 min"]);
/// ```
pub fn duration(seconds: f32) -> String {
    match seconds as u64 {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}
