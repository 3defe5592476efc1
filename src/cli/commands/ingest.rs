use std::{future::pending, path::PathBuf};

use anyhow::Result;
use chessprint_config::{Select, Services, misuse};
use chessprint_dataset::{Source, pgn::SkipTally};
use chessprint_ingest::{Ingest, IngestSummary};
use chessprint_proto::HttpRoutes;
use chessprint_store::Partition;
use chessprint_telemetry::counted;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{
    cli::{
        flags::{Common, SelectionFlags, SourceFlags},
        output::Output,
        services::TokenFlags,
    },
    jobs::{
        connections::{io_runtime, listen},
        ingest::run_all_stages,
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: SourceFlags,
    /// The dataset's folder or S3 URL; stages that are already saved there are not done again
    #[arg(long, value_name = "DATA")]
    out: PathBuf,
    /// Run this stage alone; give every stage the same sources and settings
    #[arg(long)]
    stage: Option<Stage>,
    /// With census or extract: take only share I of N of the sources, counting from 0
    #[arg(long, value_name = "I/N")]
    part: Option<Partition>,
    /// With --stage: wait for the stages before it, which other jobs are running
    #[arg(long, requires = "stage")]
    wait: bool,
    /// Serve metrics here meanwhile
    #[arg(long, value_name = "HOST:PORT", help_heading = "Services")]
    listen: Option<String>,
    #[command(flatten)]
    token: TokenFlags,
    #[command(flatten)]
    selection: SelectionFlags,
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
        let settings = common.settings(&[&self.input.reading, &self.selection, &self.token.security])?;
        if self.part.is_some() && !matches!(self.stage, Some(Stage::Census | Stage::Extract)) {
            misuse!("--part needs --stage census or --stage extract");
        }
        let _metrics_server = self.serve_metrics(&settings.services)?;
        let Some(stage) = self.stage else {
            let sources = Source::resolve(&self.input.sources, &settings.sources)?;
            let summary = run_all_stages(&sources, &settings, &self.out, None)?;
            return print(&summary, &settings.select, common.output());
        };
        let sources = Ingest::resolve_in_turn(&self.input.sources, &settings.sources, &self.out)?;
        let ingest = Ingest::new(&sources, &settings.sources, &settings.select, &self.out)?.shared(self.wait);
        self.run_stage(stage, &ingest, &settings.select, common.output())
    }

    /// With `--listen`, serves metrics until the result is dropped.
    fn serve_metrics(&self, services: &Services) -> Result<Option<Runtime>> {
        let Some(address) = &self.listen else { return Ok(None) };
        let runtime = io_runtime()?;
        let transport = self.token.transport(services)?;
        runtime.spawn(transport.serve_pages(HttpRoutes::new(), listen(&runtime, address)?, pending()));
        Ok(Some(runtime))
    }

    fn run_stage(&self, stage: Stage, ingest: &Ingest<'_>, select: &Select, output: Output) -> Result<()> {
        let part = self.part.unwrap_or(Partition::ALL);
        match stage {
            Stage::Census => print_sources_read("census", ingest.census(part)?, output),
            Stage::Select => {
                let funnel = ingest.select()?;
                output.result(&json!({"stage": "select", "funnel": funnel}), || match &funnel {
                    Some(funnel) => funnel.lines(select),
                    None => vec!["everyone is selected".into()],
                })
            }
            Stage::Extract => print_sources_read("extract", ingest.extract(part)?, output),
            Stage::Merge => print(&ingest.merge()?, select, output),
        }
    }
}

fn print_sources_read(stage: &str, sources: usize, output: Output) -> Result<()> {
    output.result(&json!({"stage": stage, "sources_read": sources}), || {
        [format!("{stage}: read {}", counted(sources, "source"))]
    })
}

pub fn print(summary: &IngestSummary, select: &Select, output: Output) -> Result<()> {
    let mut tally = SkipTally::default();
    tally.counts.clone_from(&summary.skipped);
    let skipped = tally.summary().map(|skipped| format!(", {skipped}")).unwrap_or_default();
    let read = counted(summary.games_read, "game");
    let kept = counted(summary.games_kept, "game");

    let mut lines = vec![format!("Read {read}, kept {kept}{skipped}.")];
    lines.extend(summary.funnel.lines(select));
    output.result(summary, || lines)
}
