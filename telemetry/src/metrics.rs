//! Every metric. A process exports those that it has used, each with `chessprint_` before its name.
#![allow(missing_docs, reason = "each has its help text")]

use std::{
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

use prometheus::{
    Counter, CounterVec, Gauge, GaugeVec, HistogramOpts, HistogramVec, Opts, TextEncoder, core::Collector,
};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// How long a measurement of memory is reused.
const MEMORY_MAX_AGE: Duration = Duration::from_secs(1);
const SECONDS_BUCKETS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

/// Declares each `NAME: Type ["label"] "help"` as a static that is registered when it is first used.
macro_rules! metrics {
    ($($name:ident: $kind:ident $([$($label:literal),+])? $help:literal,)+) => {$(
        pub static $name: LazyLock<$kind> = LazyLock::new(|| {
            let options = Opts::new(format!("chessprint_{}", stringify!($name).to_lowercase()), $help);
            register(metrics!(@new $kind, options $($(, $label)+)?))
        });
    )+};
    (@new $kind:ident, $options:ident) => { $kind::with_opts($options) };
    (@new HistogramVec, $options:ident, $($label:literal),+) => {
        HistogramVec::new(HistogramOpts::from($options).buckets(SECONDS_BUCKETS.into()), &[$($label),+])
    };
    (@new $kind:ident, $options:ident, $($label:literal),+) => { $kind::new($options, &[$($label),+]) };
}

metrics! {
    MEMORY_BYTES: Gauge "Resident memory of this process",
    // Reading sources.
    GAMES_READ_TOTAL: Counter "Games read from sources, in every pass",
    BYTES_READ_TOTAL: Counter "Bytes read from sources, as they are stored",
    GAMES_SKIPPED_TOTAL: CounterVec ["reason"] "Games that were skipped",
    // The ingest service.
    WINDOWS_SERVED_TOTAL: Counter "Windows sent to workers",
    BYTES_SERVED_TOTAL: Counter "Bytes of windows sent to workers",
    SHARDS_QUEUED: Gauge "Shards that are asked for and not yet encoded",
    // A worker.
    WORKER_STEPS_TOTAL: Counter "Steps that this worker took part in",
    PHASE_SECONDS_TOTAL: CounterVec ["phase"] "This worker's time in each phase of a step; wait is for data",
    BATCHES_READY: Gauge "Batches that were ready when this worker last took one",
    // The coordinator.
    STEP: Gauge "The last step in the log",
    STEPS_WANTED: Gauge "The steps of the whole run",
    STALLED: Gauge "1 while the run has taken no step for too long",
    LOSS: Gauge "The loss of the last step; not finite if that ended the run",
    GRADIENT_NORM: Gauge "The gradient's norm in the last step, before clipping",
    VALIDATION_LOSS: Gauge "The last loss on held-out players",
    WORKERS: GaugeVec ["role"] "Live workers",
    INGEST_SERVICES: Gauge "Live ingest services",
    STEPS_REDONE_TOTAL: Counter "Steps that were logged and had to be taken again",
    CHECKPOINT_AGE_SECONDS: Gauge "Time since the last checkpoint, or since training began",
    // The query service.
    API_REQUESTS_TOTAL: CounterVec ["route", "status"] "Requests that were answered or refused",
    API_REQUEST_SECONDS: HistogramVec ["route"] "From a request's arrival to its answer, for those that were answered",
    API_REQUESTS_ADMITTED: Gauge "Requests that are being received, waiting or being worked on",
    API_PASSES_TOTAL: Counter "Passes of a network, each for one or more requests",
    GALLERY_PLAYERS: Gauge "Players in the gallery that is served",
    GALLERY_STALE: Gauge "1 while the gallery has changed and cannot be read, so that the earlier one is served",
}

/// Adds the metric to Prometheus's default registry.
fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    const REASON: &str = "the names above are valid and differ";
    let metric = metric.expect(REASON);
    prometheus::register(Box::new(metric.clone())).expect(REASON);
    metric
}

/// All metrics, in Prometheus's text format.
pub fn render() -> String {
    MEMORY_BYTES.set(resident_bytes() as f64);
    TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}

/// This process's resident memory, as of at most a second ago; 0 if the system does not say.
pub fn resident_bytes() -> u64 {
    struct Measurement {
        taken: Instant,
        bytes: u64,
    }
    static LAST: Mutex<Option<Measurement>> = Mutex::new(None);

    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(measurement) = &*last
        && measurement.taken.elapsed() <= MEMORY_MAX_AGE
    {
        return measurement.bytes;
    }
    let taken = Instant::now();
    let bytes = measure_resident_bytes().unwrap_or(0);
    *last = Some(Measurement { taken, bytes });
    bytes
}

fn measure_resident_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    let pid = Pid::from_u32(std::process::id());
    let only_memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, only_memory);
    Some(system.process(pid)?.memory())
}
