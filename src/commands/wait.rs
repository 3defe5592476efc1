use std::path::PathBuf;

use anyhow::Result;
use chessprint_dataset::MANIFEST;
use chessprint_store::{Place, Run};
use serde_json::json;

use crate::options::Common;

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
        let manifest = self.data.map(|data| Place::parse(&data).map(|folder| folder.join(MANIFEST)));
        for file in manifest.into_iter().chain(self.model.map(|run| Run::at(&run).map(|run| run.model()))) {
            let file = file?;
            file.wait()?;
            common.output().result(&json!({"ready": file.to_string()}), || [format!("{file} is there")])?;
        }
        Ok(())
    }
}
