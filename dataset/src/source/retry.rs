//! Which failed requests are tried again, and after how long.

use std::{ops::Range, thread, time::Duration};

use chessprint_config as config;

use super::server::RequestError;

/// The longest wait that doubling leads to.
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// The longest wait that a server can ask for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Keeps the multiplier of the wait from overflowing.
const MAX_DOUBLINGS: u32 = 16;
/// A random factor on each wait keeps the parts of one job from coming back together.
const JITTER: Range<f64> = 0.75..1.25;

/// Exponential back-off for one transfer, with a limit on consecutive failures.
#[derive(Clone)]
pub(super) struct RetryBackoff {
    failures: u32,
    max_retries: u32,
    first_wait: Duration,
    /// After a 429 that names no wait.
    throttled_wait: Duration,
}

impl RetryBackoff {
    pub fn new(settings: &config::Sources) -> Self {
        Self {
            failures: 0,
            max_retries: settings.retries,
            first_wait: Duration::from_secs_f64(settings.retry_seconds),
            throttled_wait: Duration::from_secs_f64(settings.throttled_seconds),
        }
    }

    /// Forgets earlier failures, once data has arrived.
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// Sleeps before the next try for `name`, or returns an error if there is to be none.
    pub fn wait_or_give_up(&mut self, name: &str, error: RequestError) -> Result<(), RequestError> {
        let wait = match error {
            RequestError::NotFound | RequestError::Permanent(_) => return Err(error),
            _ if self.failures == self.max_retries => {
                let tries = u64::from(self.max_retries) + 1;
                return Err(RequestError::Transient(format!(
                    "{error}, after {tries} tries (sources.retries)"
                )));
            }
            RequestError::Throttled { retry_after } => {
                retry_after.unwrap_or(self.throttled_wait).min(MAX_RETRY_AFTER)
            }
            RequestError::Transient(_) => {
                let doubled = self.first_wait * (1 << self.failures.min(MAX_DOUBLINGS));
                doubled.min(MAX_BACKOFF).mul_f64(rand::random_range(JITTER))
            }
        };
        tracing::warn!("{name}: {error}; trying again in {:.1} s", wait.as_secs_f64());
        self.failures += 1;
        thread::sleep(wait);
        Ok(())
    }

    /// Repeats `attempt` until it succeeds, fails permanently, or has used all its retries.
    pub fn retry<T>(
        &mut self,
        name: &str,
        mut attempt: impl FnMut() -> Result<T, RequestError>,
    ) -> Result<T, RequestError> {
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => self.wait_or_give_up(name, error)?,
            }
        }
    }
}
