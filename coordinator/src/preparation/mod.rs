//! What a run computes before its first step, while the coordinator already answers.
//!
//! For moves, the workers embed the players (`vectors`). For outcomes, the coordinator splits the games (`split`). Both
//! are saved in the run's folder, under a hash of what they depend on, so a restart does not compute them again.

mod split;
mod vectors;

use anyhow::Result;
use chessprint_store::Run;

pub use self::{
    split::{DeferredSplit, GameSplit, SplitMaker},
    vectors::VectorStore,
};

/// The names of the prepared files that start with `prefix`. Any other is of an earlier run in the folder, and is removed.
fn current_files(run: &Run, prefix: &str) -> Result<Vec<String>> {
    let mut current = Vec::new();
    for name in run.prepared().list()? {
        if name.starts_with(prefix) && !name.ends_with(chessprint_store::file::UNFINISHED) {
            current.push(name);
        } else {
            run.prepared().join(&name).remove()?;
        }
    }
    Ok(current)
}
