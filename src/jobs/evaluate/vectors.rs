//! The identification protocol, on game vectors that anything has made.

use std::path::PathBuf;

use chessprint_analysis::{
    exposure::Exposure,
    report::Report,
    style::{GameVectors, Measured, StyleEvaluator},
};
use chessprint_coordinator::held_out;
use chessprint_dataset::Dataset;
use chessprint_nn::Backend;
use chessprint_store::{
    Location, Run, RunInfo,
    folder::{self, Kind},
};

use super::{Scores, job::WORK_FOLDER};
use crate::{Evaluated, Options, Result, Task};

/// What [`evaluate_vectors`] is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EvaluateVectorsRequest {
    /// An Arrow file with a vector for each seat of the dataset, such as [`embed`](crate::embed) writes.
    pub vectors: PathBuf,
    /// A folder or S3 URL that [`ingest`](crate::ingest) wrote.
    pub data: PathBuf,
    /// The folder for the report.
    pub out: PathBuf,
}

impl EvaluateVectorsRequest {
    /// From any kinds of path.
    pub fn new(vectors: impl Into<PathBuf>, data: impl Into<PathBuf>, out: impl Into<PathBuf>) -> Self {
        Self { vectors: vectors.into(), data: data.into(), out: out.into() }
    }
}

/// Measures game vectors as [`evaluate`](crate::evaluate) does a style model. A player's vector is the mean of their
/// games'. The players whom `train.holdout` and `train.split_seed` keep out of training count as held out.
pub fn evaluate_vectors(request: &EvaluateVectorsRequest, options: &Options) -> Result<Evaluated> {
    options.run(|| Ok(measure_vectors(request, options)?.1))
}

/// Also returns every figure.
pub fn measure_vectors(
    request: &EvaluateVectorsRequest,
    options: &Options,
) -> anyhow::Result<(Report, Evaluated)> {
    let settings = options.settings()?;
    let _claim = folder::claim(&request.out, Kind::Report)?;
    let out = Location::on_disk(&request.out);
    let dataset = Dataset::open(&request.data)?;
    let vectors = GameVectors::read(&request.vectors, &dataset)?;

    let supposed_run = RunInfo {
        task: Task::Style,
        data: request.data.clone(),
        fingerprint: dataset.fingerprint().into(),
        init: None,
        held_out: held_out(dataset.games_per_player().len(), Task::Style, &settings.train),
        assets: Default::default(),
    };
    let groups = Exposure::new(&supposed_run, &dataset).groups()?;
    let measured = Measured::Vectors(&vectors, Backend::open(&settings.runtime)?);
    let evaluator = StyleEvaluator::new(measured, &dataset, &settings.evaluate, &out.join(WORK_FOLDER))?;
    let report = Report::Style(evaluator.run(&groups, settings.identify.prior)?);

    let name = if settings.evaluate.quick { Run::QUICK_REPORT } else { Run::REPORT };
    let json = out.join(&format!("{name}.json"));
    let html = out.join(&format!("{name}.html"));
    json.write(report.to_json()?.as_bytes())?;
    html.write(report.to_html(&[]).as_bytes())?;
    evaluator.clear()?;
    let scores = Scores::of(&report)?;
    Ok((report, Evaluated { scores, report_html: html.to_string(), report_json: json.to_string() }))
}
