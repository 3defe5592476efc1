/// A wrong call or configuration, which trying again cannot cure. The program exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Returns early with a formatted [`Usage`] error.
#[macro_export]
macro_rules! misuse {
    ($($message:tt)+) => {
        return Err($crate::Usage(format!($($message)+)).into())
    };
}
