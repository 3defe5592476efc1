//! The library's jobs. Each returns its result as JSON.

use std::{ffi::OsString, path::PathBuf};

use chessprint::{EnrollRequest, EvaluateRequest, EvaluateVectorsRequest, ForgetRequest, TrainRequest};
use pyo3::prelude::*;

use crate::{
    convert::{self, json},
    running::Options,
};

#[pyfunction]
pub fn simulate(py: Python<'_>, folder: PathBuf, options: &Options) -> PyResult<Vec<PathBuf>> {
    options.run(py, move |_| chessprint::simulate(folder))
}

#[pyfunction]
pub fn ingest(py: Python<'_>, sources: Vec<OsString>, out: PathBuf, options: &Options) -> PyResult<String> {
    json(options.run(py, move |options| chessprint::ingest(&sources, out, options))?)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct TrainArguments {
    task: String,
    data: PathBuf,
    out: PathBuf,
    init: Option<PathBuf>,
    style: Option<PathBuf>,
    base: Option<PathBuf>,
}

#[pyfunction]
pub fn train(py: Python<'_>, arguments: TrainArguments, options: &Options) -> PyResult<String> {
    let mut request = TrainRequest::new(convert::task(&arguments.task)?, arguments.data, arguments.out);
    request.init = arguments.init;
    request.style = arguments.style;
    request.base = arguments.base;
    json(options.run(py, move |options| chessprint::train(&request, options))?)
}

#[pyfunction]
pub fn evaluate(
    py: Python<'_>,
    run: PathBuf,
    data: Option<PathBuf>,
    checkpoint: Option<u64>,
    against: Option<PathBuf>,
    options: &Options,
) -> PyResult<String> {
    let mut request = EvaluateRequest::new(run);
    request.data = data;
    request.checkpoint = checkpoint;
    request.against = against;
    json(options.run(py, move |options| chessprint::evaluate(&request, options))?)
}

#[pyfunction]
pub fn evaluate_vectors(
    py: Python<'_>,
    vectors: PathBuf,
    data: PathBuf,
    out: PathBuf,
    options: &Options,
) -> PyResult<String> {
    let request = EvaluateVectorsRequest::new(vectors, data, out);
    json(options.run(py, move |options| chessprint::evaluate_vectors(&request, options))?)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct EnrollArguments {
    sources: Vec<OsString>,
    data: Option<PathBuf>,
    model: Option<PathBuf>,
    out: PathBuf,
    add: bool,
    merge: bool,
    replace: bool,
    players: Vec<String>,
    min_games: u32,
    latest: Option<u32>,
    skip_moves: Option<u32>,
}

#[pyfunction]
pub fn enroll(py: Python<'_>, arguments: EnrollArguments, options: &Options) -> PyResult<String> {
    let mut request = EnrollRequest::default();
    request.sources = arguments.sources;
    request.data = arguments.data;
    request.model = arguments.model;
    request.out = arguments.out;
    request.add = arguments.add;
    request.merge = arguments.merge;
    request.replace = arguments.replace;
    request.players = arguments.players;
    request.min_games = arguments.min_games;
    request.latest = arguments.latest;
    request.skip_moves = arguments.skip_moves;
    json(options.run(py, move |options| chessprint::enroll(&request, options))?)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ForgetArguments {
    names: Vec<String>,
    gallery: Option<PathBuf>,
    data: Option<PathBuf>,
    model: Option<PathBuf>,
}

#[pyfunction]
pub fn forget(py: Python<'_>, arguments: ForgetArguments, options: &Options) -> PyResult<String> {
    let mut request = ForgetRequest::default();
    request.names = arguments.names;
    request.gallery = arguments.gallery;
    request.data = arguments.data;
    request.model = arguments.model;
    json(options.run(py, move |options| chessprint::forget(&request, options))?)
}
