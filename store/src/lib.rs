//! A run's layout, and atomic versioned files on disk or S3.

mod appender;
mod checkpoints;
mod checksum;
mod disk;
pub mod file;
pub mod folder;
mod lease;
mod location;
mod metrics;
mod partition;
mod provenance;
mod run;
pub mod s3;
mod saved_model;
mod seed;
mod step_record;
mod tensor_file;
mod tensorboard;
mod versioned;

pub use checkpoints::Checkpoints;
pub use lease::{Lease, LeaseLost, host_name};
pub use location::Location;
pub use metrics::MetricsLog;
pub use partition::Partition;
pub use provenance::Provenance;
pub use run::{Asset, Run, RunInfo};
pub use saved_model::SavedModel;
pub use seed::Seed;
pub use step_record::StepRecord;
pub use tensor_file::{Array, TensorFile};
