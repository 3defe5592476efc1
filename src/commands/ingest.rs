use std::path::PathBuf;

use anyhow::Result;
use chessprint_dataset::pgn::SkipTally;
use chessprint_ingest::{Ingest, Summary};
use chessprint_proto::Pages;
use chessprint_store::{Settings, Share, misuse};
use chessprint_telemetry::counted;
use serde_json::json;

use crate::{
    options::{Common, Selecting, Sources},
    output::Output,
    services::{Secret, listen, network},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// The dataset's folder or S3 URL; stages that are already saved there are not done again
    #[arg(long, value_name = "DATA")]
    out: PathBuf,
    /// Run this stage alone; give every stage the same sources and settings
    #[arg(long)]
    stage: Option<Stage>,
    /// With census or extract: take only share I of N of the sources, counting from 0
    #[arg(long, value_name = "I/N")]
    part: Option<Share>,
    /// With --stage: wait for the stages before it, which other jobs are running
    #[arg(long, requires = "stage")]
    wait: bool,
    /// Serve metrics here meanwhile
    #[arg(long, value_name = "HOST:PORT", help_heading = "Services")]
    listen: Option<String>,
    #[command(flatten)]
    secret: Secret,
    #[command(flatten)]
    selecting: Selecting,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stage {
    Census,
    Select,
    Extract,
    Merge,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let (settings, output) = (
            common.settings(&[&self.sources.reading, &self.selecting, &self.secret.security])?,
            common.output(),
        );
        if self.part.is_some() && !matches!(self.stage, Some(Stage::Census | Stage::Extract)) {
            misuse!("--part needs --stage census or --stage extract");
        }
        let serve = |address: &String| {
            let (network, wire) = (network()?, self.secret.wire(&settings)?);
            network.spawn(wire.serve_pages(Pages::new(), listen(&network, address)?, std::future::pending()));
            anyhow::Ok(network)
        };
        let _network = self.listen.as_ref().map(serve).transpose()?;
        let (sources, share) = (self.sources.resolve(&settings)?, self.part.unwrap_or(Share::ALL));
        let stages = Ingest::new(&sources, &settings, &self.out)?;
        let Some(stage) = self.stage else { return print(&stages.run()?, &settings, output) };
        let stages = stages.shared(self.wait);
        let done = |stage: &str, sources: usize| {
            output.result(&json!({"stage": stage, "sources_read": sources}), || {
                [format!("{stage}: read {}", counted(sources, "source"))]
            })
        };
        match stage {
            Stage::Census => done("census", stages.census(share)?),
            Stage::Extract => done("extract", stages.extract(share)?),
            Stage::Select => {
                let funnel = stages.select()?;
                let lines = || {
                    funnel
                        .as_ref()
                        .map_or(vec!["everyone is selected".into()], |funnel| funnel.lines(&settings.select))
                };
                output.result(&json!({"stage": "select", "funnel": funnel}), lines)
            }
            Stage::Merge => print(&stages.merge()?, &settings, output),
        }
    }
}

pub fn print(summary: &Summary, settings: &Settings, output: Output) -> Result<()> {
    output.result(summary, || {
        let mut skipped = SkipTally::default();
        skipped.counts.clone_from(&summary.skipped);
        let skipped = skipped.summary().map(|skipped| format!(", {skipped}")).unwrap_or_default();
        let games = format!(
            "Read {}, kept {}{skipped}.",
            counted(summary.games_read, "game"),
            counted(summary.games_kept, "game")
        );
        [games].into_iter().chain(summary.funnel.lines(&settings.select))
    })
}
