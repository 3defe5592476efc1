//! Running a job on a thread of its own, while the caller's thread lets go of the GIL and looks out for Ctrl-C.

use std::{
    path::PathBuf,
    process,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use chessprint::{CancelToken, Error, ProgressReport};
use pyo3::prelude::*;

use crate::{convert::exception, logs};

/// How often signals, progress and the log are attended to.
pub const POLL_PERIOD: Duration = Duration::from_millis(50);

/// The process in which the library's global thread pool was started.
static POOL_OWNER: OnceLock<u32> = OnceLock::new();

/// Settings, and who is told of progress.
#[pyclass(frozen)]
pub struct Options {
    options: chessprint::Options,
    on_progress: Option<Py<PyAny>>,
}

#[pymethods]
impl Options {
    #[new]
    fn new(
        config: Option<PathBuf>,
        settings: Vec<(String, String)>,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let mut options = chessprint::Options::new();
        if let Some(path) = config {
            options = options.config_file(path).map_err(exception)?;
        }
        for (key, value) in settings {
            options = options.set(&key, value);
        }
        Ok(Self { options, on_progress })
    }
}

impl Options {
    /// Runs a job that may use the global thread pool.
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&chessprint::Options) -> chessprint::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        if *POOL_OWNER.get_or_init(process::id) != process::id() {
            let message = "this process was forked from one that had used chessprint, so only Batches works in it: \
                           start processes with the method \"spawn\"";
            return Err(exception(Error::Failed(message.into())));
        }
        self.run_without_pool(py, job)
    }

    /// An exception, such as Ctrl-C's, cancels the job, and is raised once that has stopped. A second is raised at once.
    pub fn run_without_pool<T: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&chessprint::Options) -> chessprint::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        logs::start();
        let cancel = CancelToken::new();
        let progress = Arc::new(Mutex::new(None));
        let latest = progress.clone();
        let options = self.options.clone().cancel_with(cancel.clone()).on_progress(move |report| {
            *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(report);
        });
        let (sender, mut outcome) = mpsc::channel();
        thread::Builder::new().spawn(move || sender.send(job(&options)).is_ok())?;

        let mut interruption = None;
        loop {
            let ended = wait(py, &mut outcome);
            if interruption.is_some() {
                py.check_signals()?;
            } else if let Err(error) = self.attend(py, &progress) {
                cancel.cancel();
                interruption = Some(error);
            }
            if let Some(ended) = ended {
                return match interruption {
                    Some(error) => Err(error),
                    None => ended.map_err(exception),
                };
            }
        }
    }

    fn attend(&self, py: Python<'_>, progress: &Mutex<Option<ProgressReport>>) -> PyResult<()> {
        py.check_signals()?;
        logs::flush(py)?;
        let report = progress.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let (Some(callback), Some(ProgressReport { stage, done, total, .. })) = (&self.on_progress, report)
        {
            callback.call1(py, (stage, done, total))?;
        }
        Ok(())
    }
}

/// `None` if the job is still running after a moment.
fn wait<T: Send>(
    py: Python<'_>,
    outcome: &mut Receiver<chessprint::Result<T>>,
) -> Option<chessprint::Result<T>> {
    match py.detach(move || outcome.recv_timeout(POLL_PERIOD)) {
        Ok(ended) => Some(ended),
        Err(RecvTimeoutError::Timeout) => None,
        Err(RecvTimeoutError::Disconnected) => Some(Err(Error::Failed("the job has panicked".into()))),
    }
}
