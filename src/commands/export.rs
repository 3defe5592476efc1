use std::path::PathBuf;

use anyhow::Result;
use chessprint_analysis::{Gallery, export};
use chessprint_nn::Backend;
use chessprint_telemetry::counted;
use serde_json::json;

use crate::options::Common;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `enroll` wrote
    gallery: PathBuf,
    /// Ending in .arrow or .csv
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        common.settings(&[])?;
        let players = export::write(&Gallery::open(&self.gallery, Backend::Cpu)?, &self.out)?;
        common.output().result(&json!({"file": self.out.to_string_lossy(), "players": players}), || {
            [format!("Wrote {} to {}", counted(players, "vector"), self.out.display())]
        })
    }
}
