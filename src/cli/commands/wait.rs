use std::path::PathBuf;

use anyhow::Result;
use chessprint_dataset::MANIFEST;
use chessprint_store::{Location, Run};
use serde_json::json;

use crate::cli::flags::Common;

#[derive(clap::Args)]
#[group(required = true)]
pub struct Arguments {
    /// Until `ingest` has finished this dataset
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
    /// Until this run has its model
    #[arg(long, value_name = "RUN")]
    model: Option<PathBuf>,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        common.settings(&[])?;
        let mut files = Vec::new();
        if let Some(data) = &self.data {
            files.push(Location::parse(data)?.join(MANIFEST));
        }
        if let Some(run) = &self.model {
            files.push(Run::at(run)?.model());
        }
        for file in files {
            file.wait()?;
            common.output().result(&json!({"ready": file.to_string()}), || [format!("{file} is there")])?;
        }
        Ok(())
    }
}
