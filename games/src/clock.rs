use bytemuck::{Pod, Zeroable};

use crate::Turn;

/// The time that a player had left after a move, in hundredths of a second, or [`Clock::ABSENT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Clock(i32);

/// How much a game's clocks say, from most to least. As a number it indexes [`ClockDetail::ALL`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClockDetail {
    /// Fractions of a second, as on chess.com.
    #[default]
    Fine,
    /// As on Lichess.
    WholeSeconds,
    /// As over the board.
    Absent,
}

impl ClockDetail {
    /// From most to least.
    pub const ALL: [Self; 3] = [Self::Fine, Self::WholeSeconds, Self::Absent];

    /// The detail of these moves' clocks.
    pub fn of(turns: &[Turn]) -> Self {
        let known = || turns.iter().map(|turn| turn.timing.after).filter(|clock| !clock.is_nan());
        match known().next() {
            None => Self::Absent,
            Some(_) if known().all(|clock| clock.fract() == 0.0) => Self::WholeSeconds,
            Some(_) => Self::Fine,
        }
    }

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
        let point = text.iter().position(|byte| matches!(byte, b'.' | b','));
        let (whole, fraction) = point.map_or((text, &[][..]), |at| (&text[..at], &text[at + 1..]));
        let mut seconds = 0;
        for (index, field) in whole.split(|&byte| byte == b':').enumerate() {
            if index > 2 {
                return None;
            }
            seconds = seconds * 60 + u64::from(crate::date::number(field)?);
        }
        if !fraction.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let digit = |place: usize| fraction.get(place).map_or(0, |byte| u64::from(byte - b'0'));
        Some(Self::from_centiseconds(seconds * 100 + digit(0) * 10 + digit(1) + u64::from(digit(2) >= 5)))
    }

    /// `None` if the clock is absent.
    pub fn centiseconds(self) -> Option<u32> {
        u32::try_from(self.0).ok()
    }

    /// `None` if the clock is absent.
    pub fn seconds(self) -> Option<f64> {
        self.centiseconds().map(|centiseconds| f64::from(centiseconds) / 100.0)
    }

    /// Rounded as Lichess's dumps are.
    pub fn to_whole_seconds(self) -> Self {
        self.centiseconds().map_or(self, |exact| Self::from_centiseconds((u64::from(exact) + 50) / 100 * 100))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, expected) in [("1:00:00", 360_000), ("2:55.25", 17_525), ("7", 700), ("0:00:01,996", 200)]
        {
            assert_eq!(Clock::parse(text.as_bytes()), Some(Clock(expected)), "{text}");
        }
        for text in ["", ":", "1:2:3:4", "-0:00:01", "0:00:01.x", "99999999999:00"] {
            assert_eq!(Clock::parse(text.as_bytes()), None, "{text}");
        }
    }
}
