//! What is done with a trained model: galleries, identification, prediction, evaluation and its report.

mod belief;
pub mod encoding;
mod enrolment;
pub mod evaluation;
pub mod export;
pub mod exposure;
pub mod findings;
mod gallery;
pub mod moves;
pub mod names;
pub mod outcome;
mod profile;
mod profiler;
pub mod report;
mod search;
mod sheet;

pub use belief::Verification;
pub use enrolment::{Enrolled, Enrolment, ExistingGallery};
pub use gallery::Gallery;
pub use profile::{Profile, StyleModelFile};
pub use profiler::{Profiler, Profiles};
pub use search::{Identification, Match};
