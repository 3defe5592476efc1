use std::path::PathBuf;

use anyhow::Result;
use chessprint_analysis::style::{Gallery, export};
use chessprint_nn::Backend;
use chessprint_telemetry::counted;
use serde_json::json;

use crate::cli::flags::Common;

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
        let options = common.options(&[])?;
        options.settings()?;
        let gallery = Gallery::open(&self.gallery, options.context_on(Backend::Cpu))?;
        let players = export::write(&gallery, &self.out)?;
        common.output().result(&json!({"file": self.out.to_string_lossy(), "players": players}), || {
            [format!("Wrote {} to {}", counted(players, "vector"), self.out.display())]
        })
    }
}
