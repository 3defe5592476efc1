//! The library's batches.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use chessprint::{BatchSource, BatchSplit, BatchesRequest, Error};
use pyo3::{prelude::*, types::PyDict};

use crate::{
    convert::{self, exception},
    logs,
    running::{Options, POLL_PERIOD},
};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct BatchesArguments {
    task: String,
    /// `None` to use the services.
    folder: Option<PathBuf>,
    addresses: Vec<String>,
    token: Option<String>,
    fields: Option<Vec<String>>,
    rank: usize,
    world_size: usize,
    split: String,
    fingerprint: Option<String>,
}

#[pyclass(frozen)]
pub struct Batches(chessprint::Batches);

#[pymethods]
impl Batches {
    #[new]
    fn new(py: Python<'_>, arguments: BatchesArguments, options: &Options) -> PyResult<Self> {
        let source = match arguments.folder {
            Some(folder) => BatchSource::Dataset(folder),
            None => BatchSource::Services { addresses: arguments.addresses, token: arguments.token },
        };
        let mut request = BatchesRequest::new(convert::task(&arguments.task)?, source);
        request.fields = arguments.fields;
        request.fingerprint = arguments.fingerprint;
        request.rank = arguments.rank;
        request.world_size = arguments.world_size;
        request.split = match arguments.split.as_str() {
            "train" => BatchSplit::Train,
            "validation" => BatchSplit::Validation,
            "all" => BatchSplit::All,
            other => {
                return Err(exception(Error::Usage(format!(
                    "unknown split {other:?}: choose from train, validation, all"
                ))));
            }
        };
        options.run_without_pool(py, move |options| chessprint::Batches::open(&request, options)).map(Self)
    }

    fn fingerprint(&self) -> &str {
        self.0.fingerprint()
    }

    fn last_step(&self) -> u64 {
        self.0.last_step()
    }

    fn player_count(&self) -> usize {
        self.0.player_count()
    }

    fn held_out(&self) -> Vec<u32> {
        self.0.held_out().into()
    }

    fn stream(&self, first: u64, stride: usize) -> PyResult<BatchStream> {
        Ok(BatchStream(self.0.stream(first, stride).map_err(exception)?.into()))
    }
}

#[pyclass(frozen)]
pub struct BatchStream(Mutex<chessprint::BatchStream>);

#[pymethods]
impl BatchStream {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    /// Ctrl-C loses no batch.
    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let next = loop {
            py.check_signals()?;
            logs::flush(py)?;
            let ready = py.detach(|| {
                let mut stream = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                stream.wait(POLL_PERIOD).then(|| stream.next())
            });
            if let Some(next) = ready {
                break next;
            }
        };
        let Some(batch) = next.transpose().map_err(exception)? else { return Ok(None) };
        let dictionary = convert::arrays(py, batch.arrays)?;
        dictionary.set_item("step", batch.step)?;
        Ok(Some(dictionary))
    }
}
