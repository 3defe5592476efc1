use serde::{Deserialize, Serialize};

use crate::{
    Clock,
    text::{parse_digits, split_once},
    time_control_words,
};

/// The moves of a player in a typical game, by Lichess's reckoning.
const TYPICAL_MOVES: u64 = 40;
const SECONDS_PER_DAY: u32 = 86_400;

/// Lichess's classes of time control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speed {
    /// An [allowance](TimeControl::allowance) under 30 seconds.
    Ultrabullet,
    /// Under 3 minutes.
    Bullet,
    /// Under 8 minutes.
    Blitz,
    /// Under 25 minutes.
    Rapid,
    /// Anything longer that is played in one sitting.
    Classical,
    /// Days for a move, or no clock.
    Correspondence,
}

/// The first period of a game's time control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeControl {
    /// A clock that starts at `base` and gains `increment` with each move.
    Timed {
        /// Seconds.
        base: u32,
        /// Seconds.
        increment: u32,
    },
    /// Days for a move, or no clock.
    Correspondence,
}

impl TimeControl {
    /// Reads a `TimeControl` tag.
    ///
    /// ```
    /// use chessprint_games::{Speed, TimeControl};
    /// let speed = |text: &str| TimeControl::parse(text.as_bytes()).map(TimeControl::speed);
    /// assert_eq!(speed("120+2"), Some(Speed::Blitz));
    /// assert_eq!(speed("40/5400+30:1800+30"), Some(Speed::Classical));
    /// assert_eq!(speed("1/86400"), Some(Speed::Correspondence));
    /// assert_eq!(speed("?"), None);
    /// ```
    pub fn parse(text: &[u8]) -> Option<Self> {
        Self::parse_standard(text).or_else(|| time_control_words::parse(text))
    }

    fn parse_standard(text: &[u8]) -> Option<Self> {
        // Nearly every game has just this.
        if let Some((base, increment)) = split_once(text, b'+')
            && let Some(base) = parse_digits(base)
            && let Some(increment) = parse_digits(increment)
        {
            return Some(Self::Timed { base, increment });
        }
        let period = text.split(|&byte| byte == b':').next()?.trim_ascii();
        if period == b"-" {
            return Some(Self::Correspondence);
        }
        // A period is `[moves/]base[+increment]`.
        let (moves, time) = split_once(period, b'/').unwrap_or((b"", period));
        let (base, increment) = split_once(time, b'+').unwrap_or((time, b"0"));
        let base = parse_whole_seconds(base)?;
        let increment = parse_whole_seconds(increment)?;
        if !moves.is_empty() && base >= SECONDS_PER_DAY {
            return Some(Self::Correspondence);
        }
        Some(Self::Timed { base, increment })
    }

    /// The same with its base in minutes, as in a broadcast's `90+30`, if only that explains a game's first clock.
    pub fn in_unit_of(self, first: Clock) -> Self {
        let Self::Timed { base, increment } = self else { return self };
        let Some(seconds) = first.seconds() else { return self };
        let is_too_high = seconds > f64::from(base) + f64::from(increment) + 1.0;
        let is_half_the_minutes = seconds > f64::from(base) * 60.0 / 2.0;
        if is_too_high && is_half_the_minutes {
            Self::Timed { base: base.saturating_mul(60), increment }
        } else {
            self
        }
    }

    /// Base plus 40 increments, in seconds: what a player has for a typical game.
    pub fn allowance(self) -> Option<u64> {
        match self {
            Self::Timed { base, increment } => Some(u64::from(base) + TYPICAL_MOVES * u64::from(increment)),
            Self::Correspondence => None,
        }
    }

    /// The class, which follows from the allowance alone.
    pub fn speed(self) -> Speed {
        match self.allowance() {
            Some(..30) => Speed::Ultrabullet,
            Some(..180) => Speed::Bullet,
            Some(..480) => Speed::Blitz,
            Some(..1500) => Speed::Rapid,
            Some(_) => Speed::Classical,
            None => Speed::Correspondence,
        }
    }

    /// Whether a player's first clock is half the base, which in an arena means berserk.
    pub fn is_halved(self, first: Clock) -> bool {
        /// In centiseconds, since clocks may be rounded to whole seconds.
        const TOLERANCE: u64 = 50;
        // With a base under 2 seconds, the tolerance could not tell half from whole.
        let Self::Timed { base: base @ 2.., .. } = self else { return false };
        let Some(centiseconds) = first.centiseconds() else { return false };
        let half_base = u64::from(base) * 100 / 2;
        u64::from(centiseconds).abs_diff(half_base) <= TOLERANCE
    }
}

/// Drops any fraction: chess.com writes increments such as 0.1.
fn parse_whole_seconds(text: &[u8]) -> Option<u32> {
    let (whole, fraction) = split_once(text, b'.').unwrap_or((text, b""));
    let is_number = fraction.trim_ascii().iter().all(u8::is_ascii_digit);
    parse_digits(whole.trim_ascii()).filter(|_| is_number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speeds_change_exactly_at_their_bounds() {
        use Speed::*;
        let bounds =
            [(30, Ultrabullet, Bullet), (180, Bullet, Blitz), (480, Blitz, Rapid), (1500, Rapid, Classical)];
        for (base, below, from) in bounds {
            assert_eq!(TimeControl::Timed { base: base - 1, increment: 0 }.speed(), below);
            assert_eq!(TimeControl::Timed { base, increment: 0 }.speed(), from);
        }
    }
}
