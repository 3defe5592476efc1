use std::path::PathBuf;

use anyhow::Result;
use chessprint_dataset::MANIFEST;
use chessprint_store::{Location, Run};
use serde_json::json;

use crate::cli::{flags::Common, output::Output};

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
        if let Some(data) = &self.data {
            let manifest = Location::parse(data)?.join(MANIFEST);
            manifest.wait()?;
            print_ready(&manifest, common.output())?;
        }
        if let Some(run) = &self.model {
            let run = Run::at(run)?;
            run.model().wait_until(|| run.is_finished())?;
            print_ready(&run.model(), common.output())?;
        }
        Ok(())
    }
}

fn print_ready(file: &Location, output: Output) -> Result<()> {
    output.result(&json!({"ready": file.to_string()}), || [format!("{file} is there")])
}
