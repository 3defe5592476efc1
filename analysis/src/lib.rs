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

pub use belief::Verdict;
pub use enrolment::{Earlier, Enrolled, Enrolment};
pub use gallery::Gallery;
pub use profile::{ModelFile, Profile};
pub use profiler::{Profiler, Profiles};
pub use search::{Answer, Match};
