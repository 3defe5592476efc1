use serde::{Deserialize, Serialize};

use crate::{Clock, date::number};

/// Lichess's classes of time control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speed {
    /// An allowance under 30 seconds.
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
        let period = text.split(|&byte| byte == b':').next()?.trim_ascii();
        let (moves, time) = split_at(period, b'/').unwrap_or((b"", period));
        let (base, increment) = split_at(time, b'+').unwrap_or((time, b"0"));
        if period == b"-" {
            return Some(Self::Correspondence);
        }
        // chess.com writes increments such as 0.1.
        let whole = |text: &[u8]| number(split_at(text, b'.').map_or(text, |(whole, _)| whole).trim_ascii());
        let (base, increment) = (whole(base)?, whole(increment)?);
        Some(if !moves.is_empty() && base >= 86_400 {
            Self::Correspondence
        } else {
            Self::Timed { base, increment }
        })
    }

    /// Base plus 40 increments, in seconds: what a player has for a typical game.
    pub fn allowance(self) -> Option<u64> {
        match self {
            Self::Timed { base, increment } => Some(u64::from(base) + 40 * u64::from(increment)),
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
        let (Self::Timed { base: base @ 2.., .. }, Some(first)) = (self, first.centiseconds()) else {
            return false;
        };
        u64::from(first).abs_diff(u64::from(base) * 50) <= 50
    }
}

fn split_at(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    text.iter().position(|&byte| byte == separator).map(|at| (&text[..at], &text[at + 1..]))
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
