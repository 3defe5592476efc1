//! How a program that calls the library follows a job, and cancels it.

use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

thread_local! {
    static CURRENT: RefCell<Monitor> = RefCell::default();
}

/// How far one stage of a job has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProgressReport {
    /// Such as `census`, `train` or `embed`.
    pub stage: &'static str,
    /// What is counted, in the plural: `bytes`, `steps`, `players` and so on.
    pub unit: &'static str,
    /// How many are done.
    pub done: u64,
    /// How many there are, if that is known.
    pub total: Option<u64>,
}

/// Asks jobs to stop. Its clones are the same token.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// One that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes each job that has this token stop soon. It cannot be undone.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A job was asked to stop, and did so without losing work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Cancelled(pub String);

/// Who follows a job. Each [`Progress`](crate::Progress) that is made within its [`scope`](Self::scope) reports to it,
/// from whichever thread advances it.
#[derive(Clone, Default)]
pub struct Monitor {
    /// Called whenever a stage advances.
    pub on_progress: Option<Arc<dyn Fn(ProgressReport) + Send + Sync>>,
    /// Checked whenever a stage advances.
    pub cancel: CancelToken,
}

impl Monitor {
    /// The one whose scope this thread is in, or else one that does nothing.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// Runs `job` with this as the thread's monitor.
    pub fn scope<T>(&self, job: impl FnOnce() -> T) -> T {
        /// Puts the outer monitor back, even if the job panics.
        struct Restore(Monitor);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }

        let _restore = Restore(CURRENT.replace(self.clone()));
        job()
    }

    /// Fails once the job has been cancelled.
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.cancel.is_cancelled() {
            return Err(Cancelled("the job was cancelled".into()));
        }
        Ok(())
    }
}
