//! Logs and progress on standard error, traces over OTLP, and metrics for Prometheus.

mod logs;
pub mod metrics;
mod monitor;
pub mod phases;
mod progress;
mod text;
pub mod traces;

pub use logs::{Telemetry, init};
pub use monitor::{CancelToken, Cancelled, Monitor, ProgressReport};
pub use progress::{Progress, Unit};
pub use text::{bytes, counted, duration, printable};
