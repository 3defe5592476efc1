//! What HTTP and S3 have in common: a request for a file, and the ways in which it can fail.

use std::{io::Read, time::Duration};

/// A connection that is silent for this long has dropped.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// A server of files.
pub(super) trait FileServer: Send + Sync {
    /// Asks for some of a file's bytes.
    fn get(&self, url: &str, range: ByteRange) -> Result<Response, RequestError>;
}

/// At least one byte of a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ByteRange {
    pub start: u64,
    /// Exclusive. `None` for the end of the file.
    pub end: Option<u64>,
}

impl ByteRange {
    pub const WHOLE: Self = Self::starting_at(0);

    pub const fn starting_at(start: u64) -> Self {
        Self { start, end: None }
    }
}

pub(super) struct Response {
    pub body: Box<dyn Read>,
    /// Where in the file the body starts: 0 from a server that ignores ranges.
    pub start: u64,
    /// Of the whole file, in bytes.
    pub size: Option<u64>,
    /// The ETag, or else the time of the last change. It changes when the file does.
    pub etag: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    #[error("it does not exist (404)")]
    NotFound,
    /// Trying again would not help.
    #[error("{0}")]
    Permanent(String),
    /// Trying again may help.
    #[error("{0}")]
    Transient(String),
    #[error("the server asks for fewer requests (429)")]
    Throttled { retry_after: Option<Duration> },
}

impl RequestError {
    /// A transient error, with the message of its root cause.
    pub fn transient(error: impl Into<anyhow::Error>) -> Self {
        Self::Transient(error.into().root_cause().to_string())
    }

    pub fn closed_early() -> Self {
        Self::Transient("the connection closed early".into())
    }
}
