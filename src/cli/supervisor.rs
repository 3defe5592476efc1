//! The worker processes of `train`: starting them, replacing them, and leaving none behind.

use std::{
    env,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use chessprint_config::{Device, Settings, misuse};
use chessprint_coordinator::RunObserver;
use chessprint_trainer::worker_name;
use tokio::process::{Child, Command};

use super::{invocation, platform, services::TOKEN_VARIABLE};
use crate::jobs::train::LocalRun;

/// A worker is replaced this many times in a row while the run takes no step.
const MAX_REPLACEMENTS: u32 = 4;
/// A worker that has not joined after this long has hung while starting.
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// Keeps one `serve worker` child running on one device.
pub struct WorkerSupervisor {
    command: Command,
    observer: RunObserver,
    child: Option<Child>,
}

impl WorkerSupervisor {
    pub fn new(run: &LocalRun, settings: &Settings, device: Device) -> Result<Self> {
        let mut own = settings.clone();
        own.runtime.device = device;
        if own.runtime.threads == 0 {
            own.runtime.threads = rayon::current_num_threads().div_ceil(own.runtime.workers);
        }
        let mut command = Command::from(invocation::command()?);
        command.args(["serve", "worker", "--supervised", "--coordinator", &run.address]);
        // The coordinator sends the rest of the settings. Defaults are passed too, since a program may have others.
        for assignment in own.assignments()? {
            if assignment.starts_with("runtime.") || assignment.starts_with("services.") {
                command.args(["--set", &assignment]);
            }
        }
        // The cores belong to rayon, beside which candle's own pool would spin.
        command.env("CANDLE_NUM_THREADS", "1");
        // The settings are resolved already, and the worker would only repeat the warnings.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CHESSPRINT_") && !text.starts_with("CHESSPRINT_LOG") {
                command.env_remove(&name);
            }
        }
        if let Some(token) = run.transport.token() {
            command.env(TOKEN_VARIABLE, token.reveal());
        }
        // It exits when its standard input closes, as that does however this process ends.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true);
        platform::shield_from_interrupts(&mut command);
        Ok(Self { command, observer: run.coordinator.observer(), child: None })
    }

    /// Keeps a worker running until one sees the run end, or replacing it cannot help.
    pub async fn keep_running(&mut self) -> Result<()> {
        let mut failures = 0;
        let mut step_at_last_failure = 0;
        loop {
            let child = self.child.insert(self.command.spawn().context("cannot start a worker")?);
            let name = worker_name(child.id().unwrap_or(0));
            let status = wait_or_kill(child, &name, &mut self.observer).await?;

            let step = self.observer.status().step;
            failures = if step == step_at_last_failure { failures + 1 } else { 1 };
            step_at_last_failure = step;
            match status.code() {
                Some(0) => return Ok(()),
                Some(2) => misuse!("a worker cannot run with these settings, as it says above"),
                _ if failures > MAX_REPLACEMENTS => {
                    bail!("a worker keeps failing ({status}); the same command resumes the run")
                }
                _ => tracing::warn!("replacing the worker {name}, which ended with {status}"),
            }
        }
    }

    pub async fn kill(&mut self) {
        if let Some(child) = &mut self.child {
            // It may have ended by itself.
            let _ = child.kill().await;
        }
    }
}

/// Waits for a worker to exit, and kills it if the coordinator finds it silent or it never joins.
async fn wait_or_kill(child: &mut Child, name: &str, observer: &mut RunObserver) -> Result<ExitStatus> {
    // `wait` would close it, and the worker would take that for this process's end.
    let _stdin = child.stdin.take();
    loop {
        let has_hung = tokio::select! {
            status = child.wait() => return Ok(status?),
            silent = observer.silent.recv() => silent.is_ok_and(|silent| silent == name),
            () = tokio::time::sleep(START_TIMEOUT) => observer.status().workers.iter().all(|worker| worker.name != name),
        };
        if has_hung {
            child.start_kill()?;
        }
    }
}
