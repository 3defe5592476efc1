//! The worker processes of `train`: starting them, replacing them, and leaving none behind.

use std::{env, process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow};
use chessprint_coordinator::Observer;
use chessprint_proto::Wire;
use chessprint_store::{Settings, Usage, settings::Device};
use chessprint_trainer::worker_name;
use tokio::process::{Child, Command};

use crate::{platform, services::TOKEN_VARIABLE};

/// A worker is replaced this many times in a row while the run takes no step.
const REPLACEMENTS: u32 = 4;
/// A worker that has not joined after this long has hung while starting.
const START: Duration = Duration::from_secs(300);

/// One worker, and those that take its place.
pub struct Post {
    command: Command,
    observer: Observer,
    child: Option<Child>,
}

impl Post {
    pub fn new(
        coordinator: &str,
        wire: &Wire,
        settings: &Settings,
        device: Device,
        observer: Observer,
    ) -> Result<Self> {
        let mut own = settings.clone();
        own.runtime.device = device;
        if own.runtime.threads == 0 {
            own.runtime.threads = rayon::current_num_threads().div_ceil(own.runtime.workers);
        }
        let mut command = Command::new(env::current_exe()?);
        command.args(["serve", "worker", "--supervised", "--coordinator", coordinator]);
        for (key, _, value) in own.differences(&Settings::from_toml("")?)? {
            if key.starts_with("runtime.") || key.starts_with("services.") {
                command.args(["--set", &format!("{key}={value}")]);
            }
        }
        // The settings are resolved already, and the worker would only repeat the warnings.
        let is_setting = |name: &str| name.starts_with("CHESSPRINT_") && !name.starts_with("CHESSPRINT_LOG");
        for (name, _) in env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command.envs(wire.token().map(|token| (TOKEN_VARIABLE, token.reveal())));
        // It exits when its standard input closes, as that does however this process ends.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true);
        platform::shield_from_interrupts(&mut command);
        Ok(Self { command, observer, child: None })
    }

    /// Keeps a worker running until one sees the run end, or replacing it cannot help.
    pub async fn keep_filled(&mut self) -> Result<()> {
        let (mut failures, mut step) = (0, 0);
        loop {
            let child = self.child.insert(self.command.spawn().context("cannot start a worker")?);
            let (name, _lifeline) = (worker_name(child.id().unwrap_or(0)), child.stdin.take());
            let status = loop {
                tokio::select! {
                    status = child.wait() => break status?,
                    silent = self.observer.silent.recv() => if silent.is_ok_and(|silent| silent == name) {
                        child.start_kill()?;
                    },
                    () = tokio::time::sleep(START) => if self.observer.status().workers.iter().all(|worker| worker.name != name) {
                        child.start_kill()?;
                    },
                }
            };
            let now = self.observer.status().step;
            (failures, step) = (if now == step { failures + 1 } else { 1 }, now);
            match status.code() {
                Some(0) => return Ok(()),
                Some(2) => {
                    return Err(
                        Usage("a worker cannot run with these settings, as it says above".into()).into()
                    );
                }
                _ if failures > REPLACEMENTS => {
                    return Err(anyhow!(
                        "a worker keeps failing ({status}); the same command resumes the run"
                    ));
                }
                _ => tracing::warn!("replacing the worker {name}, which ended with {status}"),
            }
        }
    }

    pub async fn vacate(&mut self) {
        if let Some(child) = &mut self.child {
            // It may have ended by itself.
            let _ = child.kill().await;
        }
    }
}
