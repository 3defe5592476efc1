//! Which failures of a server are worth another try, and how long to wait.

use std::{io::Read, thread, time::Duration};

use chessprint_config as config;

/// The longest wait that doubling leads to, and the longest that a server can ask for.
const MAX_BACK_OFF: Duration = Duration::from_secs(60);
const MAX_REQUESTED: Duration = Duration::from_secs(3600);

/// A server of files.
pub(super) trait Server: Send + Sync {
    /// Asks for a file from `offset` on.
    fn get(&self, url: &str, offset: u64) -> Result<Reply, Failure>;
}

pub(super) struct Reply {
    pub body: Box<dyn Read>,
    /// Where in the file the body starts: 0 from a server that ignores ranges.
    pub start: u64,
    /// Of the whole file.
    pub size: Option<u64>,
    /// Changes when the file does.
    pub tag: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("it does not exist (404)")]
    Missing,
    /// Trying again would not help.
    #[error("{0}")]
    Lasting(String),
    #[error("{0}")]
    Passing(String),
    /// With the wait that the server asked for.
    #[error("the server asks for fewer requests (429)")]
    Throttled(Option<Duration>),
}

/// The tries that are left for one transfer.
#[derive(Clone)]
pub(super) struct Patience {
    failures: u32,
    retries: u32,
    first_wait: Duration,
    throttled_wait: Duration,
}

impl Patience {
    pub fn new(settings: &config::Sources) -> Self {
        let [first_wait, throttled_wait] =
            [settings.retry_seconds, settings.throttled_seconds].map(Duration::from_secs_f64);
        Self { failures: 0, retries: settings.retries, first_wait, throttled_wait }
    }

    /// Something arrived, so earlier failures are forgiven.
    pub fn restore(&mut self) {
        self.failures = 0;
    }

    /// Waits before the next try for `name`, or gives the failure back if there is to be none.
    pub fn endure(&mut self, name: &str, failure: Failure) -> Result<(), Failure> {
        let wait = match failure {
            Failure::Missing | Failure::Lasting(_) => return Err(failure),
            _ if self.failures == self.retries => {
                return Err(Failure::Passing(format!(
                    "{failure}, after {} tries (sources.retries)",
                    u64::from(self.retries) + 1
                )));
            }
            Failure::Throttled(requested) => requested.unwrap_or(self.throttled_wait).min(MAX_REQUESTED),
            // Jitter keeps the parts of one job from coming back together.
            Failure::Passing(_) => (self.first_wait * (1 << self.failures.min(16)))
                .min(MAX_BACK_OFF)
                .mul_f64(rand::random_range(0.75..1.25)),
        };
        tracing::warn!("{name}: {failure}; trying again in {:.1} s", wait.as_secs_f64());
        self.failures += 1;
        thread::sleep(wait);
        Ok(())
    }

    /// Repeats `attempt` until it succeeds or patience ends.
    pub fn persist<T>(
        &mut self,
        name: &str,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(failure) => self.endure(name, failure)?,
            }
        }
    }
}

/// A passing failure, in the words of its deepest cause.
pub(super) fn passing(error: impl Into<anyhow::Error>) -> Failure {
    Failure::Passing(error.into().root_cause().to_string())
}
