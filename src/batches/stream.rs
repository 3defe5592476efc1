//! Batches that are made ahead of their use.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread,
    time::Duration,
};

use anyhow::Context;
use chessprint_telemetry::{CancelToken, Monitor};

use super::{Batch, Recipe, thread_pool};
use crate::{Error, Result};

/// Some steps' batches, in order. It ends after the last, or after an error. Dropping it stops its threads.
///
/// One batch is made at a time, on every core, and at most `runtime.prefetch` are under way or waiting.
pub struct BatchStream {
    ready: Receiver<Result<Batch>>,
    /// One that [`wait`](Self::wait) has taken from `ready`.
    next: Option<Result<Batch>>,
    cancel: CancelToken,
}

impl BatchStream {
    pub(super) fn start(
        recipe: Arc<Recipe>,
        steps: impl Iterator<Item = u64> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (sender, ready) = mpsc::sync_channel(recipe.settings.runtime.prefetch.saturating_sub(1));
        let monitor = Monitor::default();
        let cancel = monitor.cancel.clone();
        let produce = move || {
            // A stream that merely ended would look like the end of the run.
            let outcome = thread::scope(|scope| {
                scope.spawn(|| monitor.scope(|| produce(&recipe, steps, &sender))).join()
            });
            let error = match outcome {
                Ok(Ok(())) => return,
                Ok(Err(error)) => Error::from_internal(&error),
                Err(_) => Error::Failed("the thread that makes batches has panicked".into()),
            };
            // Sending fails only if the stream has been dropped.
            let _ = sender.send(Err(error));
        };
        thread::Builder::new().name("batches".into()).spawn(produce).context("cannot start a thread")?;
        Ok(Self { ready, next: None, cancel })
    }

    /// Waits for at most `timeout`, and says whether [`next`](Iterator::next) will now return at once.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        if self.next.is_none() {
            match self.ready.recv_timeout(timeout) {
                Ok(batch) => self.next = Some(batch),
                Err(RecvTimeoutError::Timeout) => return false,
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        true
    }
}

fn produce(
    recipe: &Recipe,
    steps: impl Iterator<Item = u64>,
    sender: &SyncSender<Result<Batch>>,
) -> anyhow::Result<()> {
    let pool = thread_pool(&recipe.settings)?;
    let supplier = recipe.supplier()?;
    for step in steps {
        if sender.send(Ok(recipe.make(step, &pool, &supplier)?)).is_err() {
            break;
        }
    }
    Ok(())
}

impl Iterator for BatchStream {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.next.take().or_else(|| self.ready.recv().ok())
    }
}

impl Drop for BatchStream {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
