use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_telemetry::counted;

use crate::{
    EmbedRequest,
    cli::flags::{Common, DeviceFlags, ReadingFlags},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file, a folder, a dataset, - for standard input, an http(s) or s3 URL, lichess:2018-01..2022-12, hf:2022-03, lichess:@NAME or chesscom:@NAME
    #[arg(value_name = "SOURCE", required_unless_present = "data", conflicts_with = "data")]
    sources: Vec<OsString>,
    /// Embed the selected players' seats in a folder that `ingest` wrote, in place of sources
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
    /// A folder that `train style` wrote
    #[arg(long, value_name = "RUN")]
    model: PathBuf,
    /// Ending in .arrow
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self.reading, &self.device])?;
        let request =
            EmbedRequest { sources: self.sources, data: self.data, model: self.model, out: self.out };
        let embedded = crate::embed(&request, &options)?;
        let words = format!("Wrote {} to {}", counted(embedded.seats, "vector"), embedded.file);
        common.output().result(&embedded, || [words])
    }
}
