use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_dataset::{Fetch, FetchedFile};
use serde_json::json;

use crate::cli::{flags::Common, output::Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// An http(s) or s3 URL, lichess:2018-01..2022-12, hf:2022-03, lichess:@NAME or chesscom:@NAME
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<OsString>,
    /// Where the files go; the folder is then a SOURCE
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let settings = common.settings(&[])?;
        Fetch::plan(&self.sources, &settings.sources, &self.out)?
            .run(|fetched| print(&fetched, common.output()))
    }
}

fn print(FetchedFile { path, bytes, is_verified }: &FetchedFile, output: Output) -> Result<()> {
    let check = if *is_verified { "checksum verified" } else { "no checksum listed" };
    let words = format!("{} ({}, {check})", path.display(), chessprint_telemetry::bytes(*bytes));
    output
        .result(&json!({"file": path.to_string_lossy(), "bytes": bytes, "verified": is_verified}), || [words])
}
