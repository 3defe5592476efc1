use std::path::PathBuf;

use anyhow::Result;
use chessprint_dataset::{Dataset, Player};
use serde_json::json;

use crate::cli::flags::Common;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `ingest` wrote
    data: PathBuf,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        common.settings(&[])?;
        let dataset = Dataset::open(&self.data)?;
        for row in 0..dataset.games_per_player().len() {
            let Player { name, games } = dataset.player(row)?;
            common
                .output()
                .result(&json!({"player": name, "games": games}), || [format!("{games:>7}  {name}")])?;
        }
        Ok(())
    }
}
