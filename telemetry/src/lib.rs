//! Logs and progress on standard error, traces over OTLP, and metrics for Prometheus.

pub mod limits;
mod logs;
pub mod metrics;
mod monitor;
pub mod phases;
mod progress;
mod text;
mod throttle;
pub mod traces;

pub use logs::{Telemetry, init};
pub use monitor::{CancelToken, Cancelled, Monitor, ProgressReport};
pub use progress::{Progress, Unit, hide_progress_bars};
pub use text::{bytes, counted, duration, printable};
pub use throttle::Throttle;
