//! What is done with a trained model: galleries, identification, evaluation and its report.

mod evaluation;
mod gallery;
mod profiles;
mod ranking;
pub mod report;
mod vectors;

pub use evaluation::{Evaluation, Figure, Group};
pub use gallery::{Gallery, Match};
pub use profiles::{Profile, Profiler};
