use crate::Side;

/// How a game ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// `1-0`, or a forfeit by Black.
    WhiteWon,
    /// `1/2-1/2`.
    Drawn,
    /// `0-1`, or a forfeit by White.
    BlackWon,
    /// `*`: still running, abandoned, or forfeited by both.
    Undecided,
}

impl Outcome {
    /// Reads PGN's four results and the spellings of over-the-board files, ignoring spaces.
    ///
    /// ```
    /// use chessprint_games::Outcome;
    /// assert_eq!(Outcome::parse(b"1/2 1/2"), Some(Outcome::Drawn));
    /// assert_eq!(Outcome::parse(b"+/-"), Some(Outcome::WhiteWon));
    /// ```
    pub fn parse(text: &[u8]) -> Option<Self> {
        // The text without spaces, and with `1:0` as `1-0`. Anything longer than this is no result.
        let mut buffer = [0; 8];
        let mut length = 0;
        for &byte in text.iter().filter(|byte| !byte.is_ascii_whitespace()) {
            *buffer.get_mut(length)? = if byte == b':' { b'-' } else { byte };
            length += 1;
        }
        match &buffer[..length] {
            b"1-0" | b"+/-" | b"+--" | b"+-" | b"1-0ff" => Some(Self::WhiteWon),
            b"0-1" | b"-/+" | b"--+" | b"-+" | b"0-1ff" => Some(Self::BlackWon),
            b"1/2-1/2" | b"1/21/2" | b"1/2" | b"0.5-0.5" | b"0,5-0,5" | b"=-=" => Some(Self::Drawn),
            b"*" | b"0-0" | b"-/-" | b"---" => Some(Self::Undecided),
            _ => None,
        }
    }

    /// As PGN writes it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::WhiteWon => "1-0",
            Self::Drawn => "1/2-1/2",
            Self::BlackWon => "0-1",
            Self::Undecided => "*",
        }
    }

    /// Whether `side` lost.
    pub fn is_loss_for(self, side: Side) -> bool {
        matches!((self, side), (Self::WhiteWon, Side::Black) | (Self::BlackWon, Side::White))
    }

    /// White's score in half points.
    pub fn half_points(self) -> Option<u8> {
        match self {
            Self::WhiteWon => Some(2),
            Self::Drawn => Some(1),
            Self::BlackWon => Some(0),
            Self::Undecided => None,
        }
    }
}
