use std::path::PathBuf;

use anyhow::Result;
use chessprint_analysis::style::{
    StyleModelFile,
    encoding::{self, EncodedGames},
};
use chessprint_dataset::Dataset;
use chessprint_nn::Backend;
use chessprint_store::{Run, file};
use chessprint_telemetry::counted;
use serde_json::json;

use crate::cli::flags::Common;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `ingest` wrote
    data: PathBuf,
    /// A folder that `train style` wrote
    #[arg(long, value_name = "RUN")]
    model: PathBuf,
    /// Whose games
    #[arg(long, value_name = "NAME")]
    player: String,
    /// Only their latest so many, up to 1,000
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    latest: u32,
    /// A safetensors file
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[])?;
        options.settings()?;
        let file = StyleModelFile::of(&Run::open(&self.model)?, options.context_on(Backend::Cpu))?;
        let dataset = Dataset::open(&self.data)?;
        let EncodedGames { games, bytes } =
            encoding::of_player(&file.model, &dataset, &self.player, self.latest)?;
        file::write(&self.out, &bytes)?;
        common.output().result(&json!({"file": self.out.to_string_lossy(), "games": games}), || {
            [format!("Wrote {} to {}", counted(games, "game"), self.out.display())]
        })
    }
}
