//! Between the library's types and Python's. Arrays and tables change hands without being copied.

use std::ffi::OsString;

use arrow_array::RecordBatch;
use arrow_pyarrow::ToPyArrow;
use chessprint::{Error, GameResult, Games, HostArray, Task, Values};
use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::{
    exceptions::PyValueError,
    prelude::*,
    types::{PyBytes, PyDict},
};
use serde::Serialize;
use serde_json::{Value, json};

mod exceptions {
    pyo3::import_exception!(chessprint._errors, Error);
    pyo3::import_exception!(chessprint._errors, UsageError);
}

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Usage(message) => exceptions::UsageError::new_err(message),
        other => exceptions::Error::new_err(other.to_string()),
    }
}

pub fn task(name: &str) -> PyResult<Task> {
    let unknown = || Error::Usage(format!("unknown task {name:?}: choose from style, moves, outcome"));
    serde_json::from_value(name.into()).map_err(|_| exception(unknown()))
}

/// A file's content, or a list of sources.
#[derive(FromPyObject)]
pub enum GamesArgument<'py> {
    Bytes(Bound<'py, PyBytes>),
    Sources(Vec<OsString>),
}

impl From<GamesArgument<'_>> for Games {
    fn from(argument: GamesArgument<'_>) -> Self {
        match argument {
            GamesArgument::Bytes(bytes) => Self::from_bytes(bytes.as_bytes()),
            GamesArgument::Sources(sources) => Self::Sources(sources),
        }
    }
}

pub fn json(value: impl Serialize) -> PyResult<String> {
    serde_json::to_string(&value).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// The lines that a command prints about some games, each with its game's number.
pub fn game_lines(games: Vec<GameResult<Vec<impl Serialize>>>) -> PyResult<String> {
    #[derive(Serialize)]
    struct Numbered {
        game: u64,
        #[serde(flatten)]
        line: Value,
    }

    let mut lines = Vec::new();
    for GameResult { game, result, .. } in games {
        match result {
            Ok(of_game) => lines.extend(of_game.iter().map(|line| Numbered { game, line: json!(line) })),
            Err(skipped) => lines.push(Numbered { game, line: json!(skipped) }),
        }
    }
    json(lines)
}

pub fn arrays<'py>(
    py: Python<'py>,
    named: impl IntoIterator<Item = (impl AsRef<str>, HostArray)>,
) -> PyResult<Bound<'py, PyDict>> {
    let dictionary = PyDict::new(py);
    for (name, HostArray { shape, values, .. }) in named {
        let array = match values {
            Values::Float(values) => values.into_pyarray(py).reshape(shape)?.into_any(),
            Values::Integer(values) => values.into_pyarray(py).reshape(shape)?.into_any(),
            Values::Bool(values) => values.into_pyarray(py).reshape(shape)?.into_any(),
        };
        dictionary.set_item(name.as_ref(), array)?;
    }
    Ok(dictionary)
}

pub fn record_batches<'py>(py: Python<'py>, batches: &[RecordBatch]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    batches.iter().map(|batch| batch.to_pyarrow(py)).collect()
}
