use bytemuck::{Pod, Zeroable};

use crate::text::parse_digits;

/// Hours, minutes and seconds.
const MAX_FIELDS: usize = 3;

/// The time that a player had left after a move, in hundredths of a second, or [`Clock::ABSENT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Clock(i32);

/// The precision of a game's clocks, from finest to none. As a number it indexes [`ClockDetail::ALL`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClockDetail {
    /// Fractions of a second, as on chess.com.
    #[default]
    Fine,
    /// As on Lichess.
    WholeSeconds,
    /// No clocks, as in over-the-board games.
    Absent,
}

impl ClockDetail {
    /// From finest to none.
    pub const ALL: [Self; 3] = [Self::Fine, Self::WholeSeconds, Self::Absent];

    /// `clock` with at most this much detail.
    pub(crate) fn limit(self, clock: Clock) -> Clock {
        match self {
            Self::Fine => clock,
            Self::WholeSeconds => clock.to_whole_seconds(),
            Self::Absent => Clock::ABSENT,
        }
    }
}

impl Clock {
    /// The clock of a move that was recorded without one.
    pub const ABSENT: Self = Self(-1);

    /// Saturates at 248 days.
    pub fn from_centiseconds(centiseconds: u64) -> Self {
        Self(i32::try_from(centiseconds).unwrap_or(i32::MAX))
    }

    /// Reads `h:mm:ss`, `m:ss` or seconds, each with an optional fraction.
    ///
    /// ```
    /// use chessprint_games::Clock;
    /// assert_eq!(Clock::parse(b"0:02:58.7").and_then(Clock::seconds), Some(178.7));
    /// assert_eq!(Clock::parse(b"soon"), None);
    /// ```
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (whole, fraction) = split_fraction(text);
        let mut seconds = 0;
        for (index, field) in whole.split(|&byte| byte == b':').enumerate() {
            if index >= MAX_FIELDS {
                return None;
            }
            seconds = seconds * 60 + u64::from(parse_digits(field)?);
        }
        Some(Self::from_centiseconds(seconds * 100 + parse_fraction(fraction)?))
    }

    /// `None` if the clock is absent.
    pub fn centiseconds(self) -> Option<u32> {
        u32::try_from(self.0).ok()
    }

    /// `None` if the clock is absent.
    pub fn seconds(self) -> Option<f64> {
        self.centiseconds().map(|centiseconds| f64::from(centiseconds) / 100.0)
    }

    /// Rounded to the nearest second, as in Lichess's dumps.
    pub fn to_whole_seconds(self) -> Self {
        let Some(exact) = self.centiseconds() else { return self };
        let seconds = (u64::from(exact) + 50) / 100;
        Self::from_centiseconds(seconds * 100)
    }
}

/// The text before and after a decimal point or comma.
fn split_fraction(text: &[u8]) -> (&[u8], &[u8]) {
    match text.iter().position(|byte| matches!(byte, b'.' | b',')) {
        Some(point) => (&text[..point], &text[point + 1..]),
        None => (text, &[]),
    }
}

/// The digits after a decimal point, rounded to hundredths.
fn parse_fraction(digits: &[u8]) -> Option<u64> {
    if !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let digit = |place: usize| digits.get(place).map_or(0, |byte| u64::from(byte - b'0'));
    let rounds_up = digit(2) >= 5;
    Some(digit(0) * 10 + digit(1) + u64::from(rounds_up))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        let cases = [("1:00:00", 360_000), ("2:55.25", 17_525), ("7", 700), ("0:00:01,996", 200)];
        for (text, expected) in cases {
            assert_eq!(Clock::parse(text.as_bytes()), Some(Clock(expected)), "{text}");
        }
        for text in ["", ":", "1:2:3:4", "-0:00:01", "0:00:01.x", "99999999999:00"] {
            assert_eq!(Clock::parse(text.as_bytes()), None, "{text}");
        }
    }
}
