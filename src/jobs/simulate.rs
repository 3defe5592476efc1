use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use chessprint_dataset::simulate::Population;
use chessprint_store::Seed;

use crate::{Options, Result};

pub const SIMULATED: Population = Population { players: 200, games_per_month: 2500, seed: Seed(0) };

/// Writes the games of 200 simulated players into `folder`, as monthly dumps like Lichess's, and returns the files,
/// oldest first. They are always the same, and are for trying things out: real players are harder to tell apart.
pub fn simulate(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let folder = folder.as_ref();
    Options::new().run(|| {
        fs::create_dir_all(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
        SIMULATED.write_dumps(folder)
    })
}
