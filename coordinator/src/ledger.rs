//! Every write to a run's folder, in order, on a thread of its own.

use std::sync::{Arc, mpsc};

use anyhow::Result;
use chessprint_proto::v1::Cargo;
use chessprint_store::{Lease, MetricsLog, Run, Settings, StepRecord};
use chessprint_telemetry::{Progress, Unit, counted};
use tokio::sync::oneshot;

use crate::hub::Hub;

pub enum Entry {
    Begin {
        step: u64,
        workers: usize,
        is_from_checkpoint: bool,
    },
    Append(StepRecord),
    /// `done` hears when it is written.
    Save {
        cargo: Cargo,
        step: u64,
        bytes: Vec<u8>,
        done: oneshot::Sender<()>,
    },
    /// Fails the run if the lease is lost.
    CheckLease,
    Close,
}

pub struct Ledger {
    pub run: Run,
    pub lease: Arc<Lease>,
    pub metrics: MetricsLog,
    pub settings: Settings,
}

impl Ledger {
    /// Until [`Entry::Close`] or the first failure, which is the run's.
    pub fn keep(mut self, entries: mpsc::Receiver<Entry>, hub: &Hub) {
        let mut progress = None;
        let mut entries = entries.iter().take_while(|entry| !matches!(entry, Entry::Close));
        if let Err(error) = entries.try_for_each(|entry| self.enter(entry, hub, &mut progress)) {
            hub.fail(&error);
        }
        self.lease.let_go();
    }

    fn enter(&mut self, entry: Entry, hub: &Hub, progress: &mut Option<Progress>) -> Result<()> {
        match entry {
            Entry::Begin { step, workers, is_from_checkpoint } => {
                if self.metrics.step > step {
                    self.lease.check()?;
                    self.metrics = MetricsLog::resume(&self.run.metrics(), step)?;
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
                    progress.advance(1);
                }
            }
            Entry::Save { cargo, step, bytes, done } => {
                let _span = tracing::debug_span!("checkpoint", step).entered();
                self.lease.check()?;
                self.metrics.sync()?;
                match cargo {
                    Cargo::Model => self.run.model().write(&bytes)?,
                    _ => self.run.checkpoints().save(step, &bytes, self.settings.runtime.keep_checkpoints)?,
                }
                hub.apply(|state| state.machine.saved(cargo, step));
                let _ = done.send(());
            }
            Entry::CheckLease => self.lease.check()?,
            Entry::Close => {}
        }
        Ok(())
    }
}
