//! The errors of reading that callers handle, and tell from the rest by downcasting.

use std::io;

/// The source is intact, but holds no games.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NoGames(pub String);

/// What a scan fails with if a source is cut off or has other bytes than it should.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct DamagedSource {
    /// Among the sources of the scan.
    pub index: usize,
    pub(super) message: String,
}

/// The input is past one of the limits that the caller has set.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TooLarge(pub String);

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
