use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use chessprint_coordinator::{Coordinator, Ending, Job};
use chessprint_dataset::Dataset;
use chessprint_proto::Token;
use chessprint_store::{MetricsLog, ModelInfo, Run, Settings, TensorFile, misuse, settings::Runtime};
use chessprint_telemetry::counted;
use serde_json::json;
use tokio::{
    net::TcpListener,
    process::{Child, Command},
};

use crate::{
    options::{Common, Computing, Training},
    output::Output,
    platform,
};

/// Training was asked to stop, and did so at a checkpoint.
#[derive(Debug, thiserror::Error)]
#[error("the run is saved at step {0}, and the same command resumes it")]
pub struct Interrupted(u64);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Task {
    /// Vectors that tell players apart
    Style,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub run: RunArguments,
    /// Worker processes; only 1 is supported, and it uses every core
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=1), help_heading = "Computing")]
    workers: u8,
    #[command(flatten)]
    computing: Computing,
}

/// What defines a run, here and for `serve coordinator`.
#[derive(clap::Args)]
pub struct RunArguments {
    /// What to learn
    task: Task,
    /// A folder that `ingest` wrote
    #[arg(long, value_name = "DATA")]
    pub data: PathBuf,
    /// The run's folder; a run that is already there is resumed
    #[arg(long, value_name = "RUN")]
    pub out: PathBuf,
    /// Start from this run's network and weights
    #[arg(long, value_name = "RUN", help_heading = "Training")]
    init: Option<PathBuf>,
    #[command(flatten)]
    training: Training,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let (settings, init) = self.run.settings(common, Some(&self.computing))?;
        chessprint_models::backend::assign(settings.runtime.device, 1)?;
        train(&network()?, &self.run.data, &self.run.out, settings, init, common.output())
    }
}

impl RunArguments {
    /// The settings, and the model file to start from.
    pub fn settings(
        &self,
        common: &Common,
        computing: Option<&Computing>,
    ) -> Result<(Settings, Option<PathBuf>)> {
        let Task::Style = self.task;
        let flags: Vec<_> =
            [&self.training as _].into_iter().chain(computing.map(|flags| flags as _)).collect();
        let Some(init) = &self.init else { return Ok((common.settings(&flags)?, None)) };
        let earlier = Run::open(init)?;
        let (settings, model) =
            (common.settings_from(&earlier, "model.", &flags)?, earlier.finished_model()?);
        let trained =
            Settings { model: TensorFile::<ModelInfo>::read(&model)?.info.model, ..settings.clone() };
        if let Some((key, was, now)) =
            settings.differences(&trained)?.into_iter().find(|(key, ..)| !key.ends_with("dropout"))
        {
            misuse!("--init needs the same network, but {key} is {was} in {} and {now} here", init.display());
        }
        Ok((settings, Some(model)))
    }
}

/// The threads that move messages. The work itself is rayon's.
pub fn network() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?)
}

pub fn job(dataset: &Dataset, out: &Path, settings: Settings, init: Option<PathBuf>) -> Job {
    let (data, fingerprint, counts) =
        (dataset.folder().into(), dataset.fingerprint().into(), dataset.counts().into());
    Job { out: out.into(), settings, data, fingerprint, counts, init }
}

/// Trains with the three services that a cluster has, on loopback: two here, and the worker as a child.
pub fn train(
    network: &tokio::runtime::Runtime,
    data: &Path,
    out: &Path,
    settings: Settings,
    init: Option<PathBuf>,
    output: Output,
) -> Result<()> {
    let (dataset, runtime) = (Arc::new(Dataset::open(data)?), settings.runtime.clone());
    let coordinator = Coordinator::open(job(&dataset, out, settings, init))?;
    if coordinator.is_finished() {
        return conclude(Ending::Finished, out, output);
    }
    let ending = network.block_on(async {
        let token = Token::generate()?;
        let (for_coordinator, for_ingest) =
            (TcpListener::bind("127.0.0.1:0").await?, TcpListener::bind("127.0.0.1:0").await?);
        let (address, ingest_address) =
            (for_coordinator.local_addr()?.to_string(), for_ingest.local_addr()?.to_string());
        let stop = platform::stop_request()?;
        let mut worker = start_worker(&address, &token, &runtime)?;
        let ingest =
            chessprint_ingest::service::serve(dataset, for_ingest, ingest_address, &address, token.clone());
        let helpers = async {
            let working = async {
                let status = worker.wait().await?;
                status
                    .success()
                    .then_some(())
                    .ok_or_else(|| anyhow!("the worker failed ({status}); the same command resumes the run"))
            };
            let outcome = tokio::try_join!(ingest, working);
            // If the coordinator is what failed, its own account is the better one.
            tokio::time::sleep(Duration::from_secs(3)).await;
            outcome
        };
        let ending = tokio::select! {
            ending = coordinator.serve(for_coordinator, token, stop) => ending,
            Err(error) = helpers => Err(error),
        };
        let _ = worker.kill().await;
        ending
    })?;
    conclude(ending, out, output)
}

fn start_worker(coordinator: &str, token: &Token, runtime: &Runtime) -> Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    // The settings are resolved already, and the worker would only repeat the warnings.
    for (name, _) in env::vars_os()
        .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CHESSPRINT_") && name != "CHESSPRINT_LOG")
    {
        command.env_remove(name);
    }
    command
        .args(["serve", "worker", "--coordinator", coordinator, "--device", &String::from(runtime.device)])
        .args([
            "--threads",
            &runtime.threads.to_string(),
            "--set",
            &format!("runtime.prefetch={}", runtime.prefetch),
        ])
        .args(["--set", &format!("runtime.memory_gib={}", runtime.memory_gib)])
        .args(["--set", &format!("runtime.plain={}", runtime.plain)])
        .env("CHESSPRINT_TOKEN", token.reveal())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .kill_on_drop(true);
    platform::shield_from_interrupts(&mut command);
    command.spawn().context("cannot start a worker")
}

/// Says how a run ended.
pub fn conclude(ending: Ending, out: &Path, output: Output) -> Result<()> {
    if let Ending::Stopped(step) = ending {
        return Err(Interrupted(step).into());
    }
    let run = Run::at(out);
    let steps = MetricsLog::read(&run.metrics_path())?;
    let seconds: f32 = steps.iter().map(|record| record.seconds).sum();
    let wait_share =
        steps.iter().map(|record| record.wait_seconds).sum::<f32>() / seconds.max(f32::MIN_POSITIVE);
    let loss = steps.last().map_or(f32::NAN, |record| record.loss);
    let row = json!({"model": run.model_path().to_string_lossy(), "steps": steps.len(), "loss": loss, "seconds": seconds, "wait_share": wait_share});
    output.result(&row, || {
        let (steps, waiting) = (counted(steps.len(), "step"), 100.0 * wait_share);
        [format!("Trained for {steps} in {seconds:.0} s ({waiting:.1}% of it waiting for data), to a loss of {loss:.3}.")]
    })
}
