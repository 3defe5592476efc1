//! Measuring a run of any task, and writing its report.

mod job;
mod scores;
mod vectors;

use std::path::PathBuf;

use serde::Serialize;

pub use self::{
    job::{EvaluationJob, WORK_FOLDER},
    scores::Scores,
    vectors::{EvaluateVectorsRequest, evaluate_vectors, measure_vectors},
};
use crate::{Options, Result};

/// What [`evaluate`] is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EvaluateRequest {
    /// A folder or S3 URL that [`train`](crate::train) wrote.
    pub run: PathBuf,
    /// Another dataset to measure on, or the run's own if it has moved.
    pub data: Option<PathBuf>,
    /// Measure the checkpoint of this step in place of the finished model.
    pub checkpoint: Option<u64>,
    /// For moves: another run to compare with on the same positions, such as one that was tuned on somebody else.
    pub against: Option<PathBuf>,
}

impl EvaluateRequest {
    /// For the finished model, on what its run held out.
    pub fn new(run: impl Into<PathBuf>) -> Self {
        Self { run: run.into(), data: None, checkpoint: None, against: None }
    }
}

/// What [`evaluate`] found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluated {
    /// The main figures.
    #[serde(flatten)]
    pub scores: Scores,
    /// The path or S3 URL of the report's page.
    pub report_html: String,
    /// The same for the file that has every figure.
    pub report_json: String,
}

/// Measures a model by the `evaluate.` settings, and writes its report into its run's folder.
pub fn evaluate(request: &EvaluateRequest, options: &Options) -> Result<Evaluated> {
    options.run(|| {
        let job = EvaluationJob::open(request, options)?;
        let report = job.run()?;
        Ok(Evaluated {
            scores: Scores::of(&report)?,
            report_html: job.report_file("html").to_string(),
            report_json: job.report_file("json").to_string(),
        })
    })
}
