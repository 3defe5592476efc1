//! The library's log, as that of Python's logger `chessprint`.
//!
//! Events come on any thread, and wait in a queue for the next caller who holds the GIL. So no thread of ours ever
//! takes the GIL.

use std::{
    collections::VecDeque,
    fmt,
    sync::{Mutex, MutexGuard, Once, PoisonError},
};

use pyo3::prelude::*;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
};

/// Older events are dropped.
const MAX_QUEUED: usize = 1000;

static QUEUE: Mutex<VecDeque<Record>> = Mutex::new(VecDeque::new());

struct Record {
    /// Of a Python logger.
    method: &'static str,
    message: String,
}

struct QueueLayer;

impl<S: Subscriber> Layer<S> for QueueLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let method = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            _ => "info",
        };
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                message = chessprint_telemetry::printable(&format!("{value:?}")).into_owned();
            }
        });
        let mut queue = queue();
        if queue.len() == MAX_QUEUED {
            queue.pop_front();
        }
        queue.push_back(Record { method, message });
    }
}

fn queue() -> MutexGuard<'static, VecDeque<Record>> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts to queue events. Importing the module does not, since the command has a log of its own.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let layer = QueueLayer.with_filter(Targets::new().with_target("chessprint", Level::INFO));
        // It fails only if the command has run in this process.
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer));
    });
}

/// Hands the queued events to Python.
pub fn flush(py: Python<'_>) -> PyResult<()> {
    // In a forked process the lock may belong to a thread that is gone.
    let records = QUEUE.try_lock().map(|mut queue| std::mem::take(&mut *queue)).unwrap_or_default();
    for Record { method, message } in records {
        py.import("logging")?.call_method1("getLogger", ("chessprint",))?.call_method1(method, (message,))?;
    }
    Ok(())
}
