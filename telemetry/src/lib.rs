//! Logs, spans and progress, all on standard error.

mod logs;
mod progress;
mod text;

pub use logs::init;
pub use progress::{Progress, Unit};
pub use text::{bytes, counted, printable};
