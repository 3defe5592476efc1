//! The two errors of reading that callers handle, and tell from the rest by downcasting.

use std::io;

/// The source is intact, but holds no games.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NoGames(pub &'static str);

/// The bytes stop early or cannot be decoded. What came before them has been sent to the sink.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Damage(pub String);

impl From<io::Error> for Damage {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof {
            Self("it is cut off".into())
        } else {
            Self(error.to_string())
        }
    }
}
