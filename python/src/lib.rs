//! The module `chessprint._native`: the library, with results as JSON text, NumPy arrays and Arrow batches.
//!
//! The package's own classes and their documentation are in python/chessprint. `_native.pyi` lists what is here.

mod batches;
mod convert;
mod jobs;
mod loaded;
mod logs;
mod running;

use std::ffi::{OsString, c_long};

use pyo3::prelude::*;

/// Larger than any batch.
const KEPT_ALLOCATION_KIB: c_long = 4 << 20;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Is the whole `chessprint` command, and returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, launcher: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| chessprint::run_command_line_in(launcher, arguments, chessprint::Options::new()))
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    /// A freed batch's pages are kept for a moment. Faulting them in again for the next would take a fifth of its time.
    #[pymodule_init]
    fn init(_: &Bound<'_, PyModule>) -> PyResult<()> {
        mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, super::KEPT_ALLOCATION_KIB);
        Ok(())
    }

    #[pymodule_export]
    use super::{
        batches::{BatchStream, Batches},
        jobs::{enroll, evaluate, evaluate_vectors, forget, ingest, simulate, train},
        loaded::{Dataset, Gallery, MoveModel, OutcomeModel, StyleModel},
        run_command,
        running::Options,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const STYLE_FEATURE_VALUES: usize = chessprint::STYLE_FEATURE_VALUES;
    #[pymodule_export]
    const POSITION_FEATURE_VALUES: usize = chessprint::POSITION_FEATURE_VALUES;
    #[pymodule_export]
    const MOVE_FEATURE_VALUES: usize = chessprint::MOVE_FEATURE_VALUES;
}
