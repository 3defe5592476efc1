//! Settings, a run's layout, and atomic versioned files on disk or S3.

mod appender;
mod checkpoints;
pub mod file;
pub mod folder;
mod lease;
mod metrics;
mod place;
mod run;
pub mod s3;
mod seed;
pub mod settings;
mod share;
mod tensor_file;
mod tensorboard;
mod usage;

pub use checkpoints::Checkpoints;
pub use lease::{Deposed, Lease, host_name};
pub use metrics::{MetricsLog, StepRecord};
pub use place::Place;
pub use run::{Asset, ModelInfo, Run, RunInfo};
pub use seed::Seed;
pub use settings::Settings;
pub use share::Share;
pub use tensor_file::{Array, TensorFile};
pub use usage::Usage;
