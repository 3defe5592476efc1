use chessprint_config::Usage;
use chessprint_telemetry::Cancelled;

/// What every job returns.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a job did not finish. Each kind holds one line that names the cause.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request or a setting is wrong, so trying again cannot help. The command exits with 2.
    #[error("{0}")]
    Usage(String),
    /// The job was cancelled, and the same call takes it up again. The command exits with 75.
    #[error("{0}")]
    Cancelled(String),
    /// Anything else, such as a missing or damaged file. The command exits with 1.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Classifies an error of the internal crates.
    pub(crate) fn from_internal(error: &anyhow::Error) -> Self {
        if let Some(own) = error.downcast_ref::<Self>() {
            return own.clone();
        }
        let message = format!("{error:#}");
        if error.is::<Cancelled>() {
            Self::Cancelled(message)
        } else if error.is::<Usage>() {
            Self::Usage(message)
        } else {
            Self::Failed(message)
        }
    }
}
