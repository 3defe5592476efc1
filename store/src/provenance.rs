use std::{fmt, sync::OnceLock};

use serde::Serialize;

/// Only the root package is built with the commit, so that a new commit does not rebuild every crate.
static COMMIT: OnceLock<&str> = OnceLock::new();

/// The build that writes a file. Tensor files leave it out, so that equal weights have equal checksums.
#[derive(Clone, Copy, Serialize)]
pub struct Provenance {
    /// Of chessprint.
    pub version: &'static str,
    /// The first 12 digits of the git commit, or `unknown`.
    pub commit: &'static str,
}

impl Provenance {
    /// Names the commit that this program was built from.
    pub fn set_commit(commit: &'static str) {
        COMMIT.get_or_init(|| commit);
    }

    /// Of this program.
    pub fn current() -> Self {
        Self { version: env!("CARGO_PKG_VERSION"), commit: COMMIT.get().unwrap_or(&"unknown") }
    }
}

impl fmt::Display for Provenance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "chessprint {} (commit {})", self.version, self.commit)
    }
}
