//! Logs and progress on standard error, traces over OTLP, and metrics for Prometheus.

mod logs;
pub mod metrics;
pub mod phases;
mod progress;
mod text;
pub mod traces;

pub use logs::{Telemetry, init};
pub use progress::{Progress, Unit};
pub use text::{bytes, counted, duration, printable};
