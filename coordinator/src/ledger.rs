//! Every write to a run's folder, in order, on a thread of its own.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use chessprint_config::Settings;
use chessprint_proto::PayloadKind;
use chessprint_store::{Lease, LeaseLost, MetricsLog, Run, StepRecord};
use chessprint_telemetry::{Progress, Unit, counted};
use tokio::sync::oneshot;

use crate::hub::Hub;

/// The lease is checked at least this often, and around each checkpoint.
const LEASE_CHECKS: Duration = Duration::from_secs(2);

pub enum Entry {
    Begin {
        step: u64,
        workers: usize,
        is_from_checkpoint: bool,
    },
    Append(StepRecord),
    /// `done` hears when it is written.
    Save {
        cargo: PayloadKind,
        step: u64,
        bytes: Vec<u8>,
        done: oneshot::Sender<()>,
        span: tracing::Span,
    },
    Close,
}

pub struct Ledger {
    pub run: Run,
    pub lease: Arc<Lease>,
    pub metrics: MetricsLog,
    pub settings: Settings,
}

impl Ledger {
    /// Until [`Entry::Close`] or the first failure. That ends the run, unless the run is now another's.
    pub fn keep(mut self, entries: mpsc::Receiver<Entry>, hub: &Hub) -> Result<()> {
        let outcome = self.enter_all(entries, hub);
        self.lease.let_go();
        outcome.inspect_err(|error| match error.is::<LeaseLost>() {
            true => hub.apply(|state| state.machine.abandon()),
            false => hub.fail(error),
        })
    }

    fn enter_all(&mut self, entries: mpsc::Receiver<Entry>, hub: &Hub) -> Result<()> {
        let (mut progress, mut checked) = (None, Instant::now());
        loop {
            let entry = entries.recv_timeout(LEASE_CHECKS);
            if checked.elapsed() >= LEASE_CHECKS {
                self.lease.check()?;
                checked = Instant::now();
            }
            match entry {
                Ok(Entry::Close) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Ok(entry) => self.enter(entry, hub, &mut progress)?,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn enter(&mut self, entry: Entry, hub: &Hub, progress: &mut Option<Progress>) -> Result<()> {
        match entry {
            Entry::Begin { step, workers, is_from_checkpoint } => {
                if self.metrics.step > step {
                    self.metrics.sync()?;
                    self.metrics = MetricsLog::resume(&self.run, step)?;
                }
                match (step, workers, is_from_checkpoint) {
                    (0, 1, _) | (_, 0, _) => {}
                    (1.., _, true) => {
                        tracing::info!("resuming after step {step} with {}", counted(workers, "worker"))
                    }
                    _ => {
                        tracing::info!("training with {} from step {}", counted(workers, "worker"), step + 1)
                    }
                }
                *progress =
                    Some(Progress::new("train", Unit::Items("steps"), step, self.settings.train.steps));
            }
            Entry::Append(record) => {
                self.metrics.append(&record)?;
                if let Some(progress) = progress {
                    progress.note(format!("loss {:.3}", record.loss));
                    // A cancelled run stops through the state machine, after a checkpoint.
                    progress.add(1);
                }
            }
            Entry::Save { cargo, step, bytes, done, span } => {
                let _span = span.entered();
                self.metrics.sync()?;
                self.lease.check()?;
                if cargo == PayloadKind::Model {
                    self.run.model().write(&bytes)?;
                } else {
                    self.run.checkpoints().at(step).write(&bytes)?;
                    self.lease.check()?;
                    self.run.checkpoints().prune(step, self.settings.runtime.keep_checkpoints)?;
                }
                tracing::debug!("saved step {step}");
                hub.apply(|state| state.machine.saved(cargo, step));
                let _ = done.send(());
            }
            Entry::Close => {}
        }
        Ok(())
    }
}
