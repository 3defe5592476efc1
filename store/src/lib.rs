//! Settings, a run's layout, and atomic versioned files.

mod checkpoints;
pub mod file;
pub mod folder;
mod metrics;
mod run;
mod seed;
pub mod settings;
mod tensor_file;
mod usage;

pub use checkpoints::Checkpoints;
pub use metrics::{MetricsLog, StepRecord};
pub use run::{ModelInfo, Run, RunInfo};
pub use seed::Seed;
pub use settings::Settings;
pub use tensor_file::{Array, TensorFile};
pub use usage::Usage;
