use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow};
use chessprint_proto::{
    MAX_MESSAGE, Transport, describe,
    v1::{Nothing, Point, RunStatus, WorkerReport, coordinator_client::CoordinatorClient},
};
use chessprint_store::folder::Kind;
use chessprint_telemetry::{bytes, counted, duration, phases};

use crate::{
    cli::{flags::Common, services::TokenFlags, table::indented},
    jobs::connections::{ADDRESS_FILE, TOKEN_FILE, io_runtime, read_token},
};

/// The most characters in the sketch of a loss curve.
const SPARKLINE_LENGTH: usize = 30;
/// A phase that takes less is not listed.
const SHORTEST_PHASE_MILLISECONDS: f32 = 0.05;

#[derive(clap::Args)]
pub struct Arguments {
    /// The coordinator's HOST:PORT, its rendezvous file, or a folder that holds `address` and `token`
    address: String,
    #[command(flatten)]
    token: TokenFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let services = common.settings(&[&self.token.security])?.services;
        let path = Path::new(&self.address);
        let folders = [path.into(), path.join(Kind::Run.name())];
        let run_folder = folders.iter().find(|folder| folder.join(ADDRESS_FILE).exists());

        let transport = match run_folder {
            Some(folder) => self.token.transport_or(&services, || read_token(&folder.join(TOKEN_FILE)))?,
            None => self.token.transport(&services)?,
        };
        let address = match run_folder {
            Some(folder) => read_address(&folder.join(ADDRESS_FILE))?,
            None if path.is_file() => read_address(path)?,
            None => self.address,
        };
        let status = io_runtime()?.block_on(get_status(&transport, &address))?;
        common.output().result(&status, || lines(&status))
    }
}

fn read_address(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text.trim().into())
}

async fn get_status(transport: &Transport, address: &str) -> Result<RunStatus> {
    let mut client =
        CoordinatorClient::new(transport.connect(address)?).max_decoding_message_size(MAX_MESSAGE);
    match client.get_status(Nothing {}).await {
        Ok(response) => Ok(response.into_inner()),
        Err(status) => Err(anyhow!("no status from a coordinator at {address}: {}", describe(&status))),
    }
}

fn lines(status: &RunStatus) -> Vec<String> {
    let mut lines = vec![headline(status)];
    lines.extend(curve_line("training", &status.training));
    lines.extend(curve_line("held out", &status.validation));
    lines.push(checkpoint_line(status));
    lines.extend(phases_line(status));
    lines.push(status.bottleneck.clone());
    lines.push(String::new());

    let workers = counted(status.workers.len(), "worker");
    lines.push(format!("{workers}, {}", counted(status.ingest.len(), "ingest service")));
    lines.extend(indented(status.workers.iter().map(worker_cells), 5));
    lines
}

fn headline(status: &RunStatus) -> String {
    let RunStatus { run, preset, state, step, steps, steps_per_second, .. } = status;
    let mut line = format!("{run} ({preset}) is {state}: step {step} of {steps}");
    if let Some(seconds_left) = status.seconds_left {
        line += &format!(", {steps_per_second:.1} a second, {} left", duration(seconds_left));
    }
    line
}

fn curve_line(name: &str, curve: &[Point]) -> Option<String> {
    let last = curve.last()?;
    let highest = curve.iter().fold(f32::MIN_POSITIVE, |highest, point| highest.max(point.loss));
    let bar = |point: &Point| "▁▂▃▄▅▆▇█".chars().nth((7.0 * point.loss / highest) as usize).unwrap_or('█');
    let sparkline: String = curve.iter().step_by(curve.len().div_ceil(SPARKLINE_LENGTH)).map(bar).collect();
    Some(format!("{name:<12} loss {:.3}, accuracy {:.1}%  {sparkline}", last.loss, 100.0 * last.accuracy))
}

fn checkpoint_line(status: &RunStatus) -> String {
    let checkpoint = match status.saved {
        0 => "none yet".into(),
        step => format!("step {step}, {} ago", duration(status.checkpoint_age_seconds)),
    };
    format!("checkpoint   {checkpoint}; {} redone", counted(status.steps_redone, "step"))
}

fn phases_line(status: &RunStatus) -> Option<String> {
    let mut times = Vec::new();
    for name in phases::ALL {
        let milliseconds = 1e3 * status.phases.get(name).unwrap_or(&0.0);
        if milliseconds >= SHORTEST_PHASE_MILLISECONDS {
            times.push(format!("{name} {milliseconds:.1}"));
        }
    }
    (!times.is_empty()).then(|| format!("a step, ms   {}", times.join(", ")))
}

fn worker_cells(worker: &WorkerReport) -> [String; 6] {
    [
        worker.name.clone(),
        worker.state.clone(),
        worker.device.clone(),
        counted(worker.shards, "shard"),
        format!("step {}", worker.step),
        bytes(worker.memory_bytes),
    ]
}
