//! How long each kind of call may take.
//!
//! Keep-alive pings find a dead connection. These find a service that answers its pings and does nothing else.

use std::time::Duration;

use chessprint_store::s3;
use chessprint_telemetry::duration;
use tonic::Status;

/// A call may take this many times `services.timeout_seconds`, since a busy service is slow well before it is silent.
const TIMEOUTS_PER_CALL: u32 = 6;
/// A transfer that is slower than this is taken to have hung.
const MIN_BYTES_PER_SECOND: u64 = 256 << 10;

/// The deadlines that follow from `services.timeout_seconds`.
#[derive(Clone, Copy)]
pub struct Deadlines {
    /// For a call that takes no work to answer.
    pub ping: Duration,
    /// For any other, and for each chunk of a transfer.
    pub call: Duration,
}

impl Deadlines {
    /// From `services.timeout_seconds`.
    pub fn new(timeout: Duration) -> Self {
        Self { ping: timeout, call: TIMEOUTS_PER_CALL * timeout }
    }

    /// For a call that sends this many bytes.
    pub fn sending(self, bytes: usize) -> Duration {
        self.call + Duration::from_secs(bytes as u64 / MIN_BYTES_PER_SECOND)
    }

    /// For a call that is not answered until a file has been read, written or made.
    pub fn storing(self, bytes: usize) -> Duration {
        self.sending(bytes) + s3::PATIENCE
    }
}

/// The call's answer, or else `DeadlineExceeded`.
pub async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    match tokio::time::timeout(deadline, call).await {
        Ok(answer) => answer,
        Err(_) => Err(Status::deadline_exceeded(format!(
            "no answer in {}",
            duration(deadline.as_secs_f32().ceil())
        ))),
    }
}
