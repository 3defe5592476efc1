//! Waiting out an outage of the store.

use std::{
    error::Error,
    iter,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use chessprint_telemetry::{Throttle, duration};
use object_store::client::HttpError;

/// How long a store may be away before a call to it fails.
pub const PATIENCE: Duration = Duration::from_secs(600);
/// The same, until a store has answered this process. Before that, its address may just be wrong.
const FIRST_CONTACT_PATIENCE: Duration = Duration::from_secs(15);
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// A shorter outage is not worth a warning.
const WARNING_DELAY: Duration = Duration::from_secs(2);
/// What object_store's messages say when the server has answered that it is busy or broken. It has no type for that.
const BUSY_ANSWERS: [&str; 4] =
    ["status code: 5", "status code: 408", "status code: 429", "Server returned error response"];

/// A process has one endpoint, which its variables name.
static HAS_ANSWERED: AtomicBool = AtomicBool::new(false);

/// The store has been away for too long. A later call may succeed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

/// The retries of all calls to one bucket. They share an outage's clock, so that they give up together.
pub struct Retries {
    /// `s3://BUCKET`.
    name: String,
    patience: Duration,
    /// `None` unless the last call failed.
    outage_began: Mutex<Option<Instant>>,
    warnings: Throttle,
}

impl Retries {
    pub fn new(name: String, patience: Duration) -> Self {
        Self { name, patience, outage_began: Mutex::default(), warnings: Throttle::default() }
    }

    /// Repeats `attempt` for as long as it fails for a reason that may pass.
    pub fn run<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut wait = FIRST_WAIT;
        let mut first_failure = None;
        loop {
            let outcome = attempt();
            let store_error = outcome.as_ref().err().and_then(|error| error.downcast_ref());
            let Some(cause) = store_error.and_then(passing_cause) else {
                HAS_ANSWERED.store(true, Ordering::Relaxed);
                *self.outage_began.lock().unwrap_or_else(PoisonError::into_inner) = None;
                return outcome.map_err(explain);
            };
            self.check_patience(&cause, *first_failure.get_or_insert_with(Instant::now))?;
            thread::sleep(wait);
            wait = LONGEST_WAIT.min(2 * wait);
        }
    }

    /// Fails if the outage has lasted too long, or this call has been failing for as long while others succeed.
    fn check_patience(&self, cause: &str, first_failure: Instant) -> Result<(), Unavailable> {
        let mut outage_began = self.outage_began.lock().unwrap_or_else(PoisonError::into_inner);
        let outage = first_failure.min(*outage_began.get_or_insert(first_failure)).elapsed();
        let patience =
            if HAS_ANSWERED.load(Ordering::Relaxed) { self.patience } else { FIRST_CONTACT_PATIENCE };
        let limit = duration(patience.as_secs_f32());
        if outage >= patience {
            return Err(Unavailable(format!("the store has been away for {limit}: {cause}")));
        }
        if outage >= WARNING_DELAY && self.warnings.allows(&self.name) {
            tracing::warn!("{} is away, and is tried again for up to {limit}: {cause}", self.name);
        }
        Ok(())
    }
}

/// The cause in a few words, if it is one that may pass.
fn passing_cause(error: &object_store::Error) -> Option<String> {
    let causes: Vec<&(dyn Error + 'static)> =
        iter::successors(Some(error as &dyn Error), |&cause| cause.source()).collect();
    let root_cause = causes.last()?.to_string();
    if causes.iter().any(|cause| cause.is::<HttpError>()) {
        return Some(root_cause);
    }
    if BUSY_ANSWERS.iter().any(|answer| root_cause.contains(answer)) {
        HAS_ANSWERED.store(true, Ordering::Relaxed);
        return Some(root_cause.trim_end_matches([':', ' ']).into());
    }
    None
}

/// The error in words that a user can act on.
fn explain(error: anyhow::Error) -> anyhow::Error {
    use object_store::Error::{NotFound, PermissionDenied, Precondition, Unauthenticated};
    match error.downcast_ref() {
        Some(NotFound { .. }) => anyhow!("there is no such object or bucket"),
        Some(PermissionDenied { .. } | Unauthenticated { .. }) => {
            anyhow!("access is denied: check the AWS_* variables or the AWS profile")
        }
        Some(Precondition { .. }) => anyhow!("it changed while it was being read"),
        // Its own text already has its causes.
        Some(other) => anyhow!("{other}"),
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_always_fails_is_given_up_though_others_succeed() {
        let retries = Retries::new("s3://tests".into(), 2 * FIRST_WAIT);
        let mut attempts = 0;
        let outcome = retries.run(|| -> Result<()> {
            attempts += 1;
            assert!(attempts < 5);
            retries.run(|| Ok(())).unwrap();
            Err(object_store::Error::Generic { store: "S3", source: "status code: 507".into() }.into())
        });
        assert!(outcome.unwrap_err().is::<Unavailable>());
    }
}
