//! Time controls as organisers write them, such as `15 min. + 10 s. per move`.

use crate::{TimeControl, text::parse_digits};

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Days,
    Hours,
    Minutes,
    Seconds,
    /// A bare number.
    Unnamed,
}

struct Quantity {
    number: u32,
    unit: Unit,
}

/// The first time is the base, and the next in seconds is the increment. Later periods are ignored.
pub(crate) fn parse(text: &[u8]) -> Option<TimeControl> {
    let quantities = quantities(text);
    if quantities.iter().any(|quantity| quantity.unit == Unit::Days) {
        return Some(TimeControl::Correspondence);
    }
    let first = quantities.iter().position(|quantity| quantity.unit != Unit::Unnamed)?;
    let (start, later) = quantities[first..].split_first()?;
    let mut base = start.seconds()?;
    if start.unit == Unit::Hours
        && let Some(minutes) = later.first()
        && minutes.unit == Unit::Minutes
    {
        base = base.checked_add(minutes.seconds()?)?;
    }
    let in_seconds = later.iter().find(|quantity| quantity.unit == Unit::Seconds);
    let bare = later.last().filter(|quantity| quantity.unit == Unit::Unnamed && text.contains(&b'+'));
    let increment = in_seconds.or(bare).map_or(0, |quantity| quantity.number);
    // In `90+30s` the first time with a unit is the increment, and the base's unit is anyone's guess.
    (first == 0 || start.unit != Unit::Seconds).then_some(TimeControl::Timed { base, increment })
}

impl Quantity {
    fn seconds(&self) -> Option<u32> {
        match self.unit {
            Unit::Hours => self.number.checked_mul(3600),
            Unit::Minutes => self.number.checked_mul(60),
            _ => Some(self.number),
        }
    }
}

/// Each number with the unit that follows it. Counts of anything else, such as moves, are left out. There are none if
/// a number has a fraction.
fn quantities(text: &[u8]) -> Vec<Quantity> {
    let pieces: Vec<_> = text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).collect();
    let mut quantities = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        let Some(number) = parse_digits(piece) else { continue };
        let following = pieces.get(index + 1).copied().unwrap_or_default();
        if matches!(following, b"." | b",") && index + 2 < pieces.len() {
            return Vec::new();
        }
        if let Some(unit) = unit_at_start(following.trim_ascii_start()) {
            quantities.push(Quantity { number, unit });
        }
    }
    quantities
}

fn unit_at_start(text: &[u8]) -> Option<Unit> {
    let length = text.iter().take_while(|&&byte| byte.is_ascii_alphabetic() || byte == b'\'').count();
    match &text[..length].to_ascii_lowercase()[..] {
        b"d" | b"day" | b"days" => Some(Unit::Days),
        b"h" | b"hr" | b"hrs" | b"hour" | b"hours" => Some(Unit::Hours),
        b"m" | b"min" | b"mins" | b"minute" | b"minutes" | b"'" => Some(Unit::Minutes),
        b"s" | b"sec" | b"secs" | b"second" | b"seconds" | b"''" => Some(Unit::Seconds),
        b"" => Some(Unit::Unnamed),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn organisers_spellings_are_read() {
        for (text, base, increment) in [
            ("45 Minutes", 2700, 0),
            ("5m+3s", 300, 3),
            ("25 min + 10", 1500, 10),
            ("1h 30min + 30 sec", 5400, 30),
            ("90'+30''", 5400, 30),
            ("40 moves in 100 minutes, then 50 minutes, with 30 seconds a move from move 1", 6000, 30),
            ("40/90 min", 5400, 0),
        ] {
            let expected = TimeControl::Timed { base, increment };
            assert_eq!(TimeControl::parse(text.as_bytes()), Some(expected), "{text}");
        }
        assert_eq!(TimeControl::parse(b"14 days per move"), Some(TimeControl::Correspondence));
        for text in ["blitz", "40 moves", "1.5 hours", "90+30s", "999999999 hours"] {
            assert_eq!(TimeControl::parse(text.as_bytes()), None, "{text}");
        }
    }
}
