use std::path::Path;

use anyhow::{Context, Result, anyhow};
use chessprint_proto::{
    MAX_MESSAGE, describe,
    v1::{Nothing, RunStatus, WorkerReport, coordinator_client::CoordinatorClient},
};
use chessprint_store::folder::Kind;
use chessprint_telemetry::{bytes, counted, duration, phases};

use crate::{
    options::Common,
    services::{ADDRESS_FILE, Secret, TOKEN_FILE, network, read_token},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The coordinator's HOST:PORT, its rendezvous file, or a folder that holds `address` and `token`
    address: String,
    #[command(flatten)]
    secret: Secret,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let (settings, path) = (common.settings(&[&self.secret.security])?, Path::new(&self.address));
        let folder = [path.into(), path.join(Kind::Run.name())]
            .into_iter()
            .find(|folder| folder.join(ADDRESS_FILE).exists());
        let wire = match &folder {
            Some(folder) => self.secret.wire_or(&settings, || read_token(&folder.join(TOKEN_FILE)))?,
            None => self.secret.wire(&settings)?,
        };
        let address =
            match folder.map(|folder| folder.join(ADDRESS_FILE)).or(path.is_file().then(|| path.into())) {
                Some(file) => std::fs::read_to_string(&file)
                    .with_context(|| format!("cannot read {}", file.display()))?
                    .trim()
                    .into(),
                None => self.address,
            };
        let status = network()?.block_on(async {
            let mut client =
                CoordinatorClient::new(wire.connect(&address)?).max_decoding_message_size(MAX_MESSAGE);
            client
                .get_status(Nothing {})
                .await
                .map_err(|status| anyhow!("no status from a coordinator at {address}: {}", describe(&status)))
        })?;
        common.output().result(status.get_ref(), || lines(status.get_ref()))
    }
}

fn lines(status: &RunStatus) -> Vec<String> {
    let RunStatus { run, preset, state, step, steps, steps_per_second, saved, steps_redone, .. } = status;
    let left =
        status.seconds_left.map(|left| format!(", {steps_per_second:.1} a second, {} left", duration(left)));
    let mut lines =
        vec![format!("{run} ({preset}) is {state}: step {step} of {steps}{}", left.unwrap_or_default())];
    for (name, curve) in [("training", &status.training), ("held out", &status.validation)] {
        let top = curve.iter().fold(f32::MIN_POSITIVE, |top, point| top.max(point.loss));
        let bar = |point: &chessprint_proto::v1::Point| {
            "▁▂▃▄▅▆▇█".chars().nth((7.0 * point.loss / top) as usize).unwrap_or('█')
        };
        let sketch: String = curve.iter().step_by(curve.len().div_ceil(30).max(1)).map(bar).collect();
        lines.extend(curve.last().map(|last| {
            format!("{name:<12} loss {:.3}, accuracy {:.1}%  {sketch}", last.loss, 100.0 * last.accuracy)
        }));
    }
    let checkpoint = if *saved > 0 {
        format!("step {saved}, {} ago", duration(status.checkpoint_age_seconds))
    } else {
        "none yet".into()
    };
    lines.push(format!("checkpoint   {checkpoint}; {} redone", counted(*steps_redone, "step")));
    let timed = phases::ALL
        .into_iter()
        .filter_map(|name| Some((name, 1e3 * status.phases.get(name)?)).filter(|&(_, time)| time >= 0.05));
    let times: Vec<_> = timed.map(|(name, time)| format!("{name} {time:.1}")).collect();
    lines.extend((!times.is_empty()).then(|| format!("a step, ms   {}", times.join(", "))));
    lines.extend([status.bottleneck.clone(), String::new()]);
    lines.push(format!(
        "{}, {}",
        counted(status.workers.len(), "worker"),
        counted(status.ingest.len(), "ingest service")
    ));
    for WorkerReport { name, state, device, shards, step, memory_bytes, .. } in &status.workers {
        lines.push(format!(
            "  {name:<28} {state:<9} {device:<16} {:<10} step {step:<8} {}",
            counted(*shards, "shard"),
            bytes(*memory_bytes)
        ));
    }
    lines
}
