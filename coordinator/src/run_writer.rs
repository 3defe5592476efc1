//! Makes every write to a run's folder, in order, on a thread of its own.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use chessprint_config as config;
use chessprint_proto::PayloadKind;
use chessprint_store::{Lease, MetricsLog, Run, StepRecord};
use chessprint_telemetry::{Progress, Throttle, Unit, counted};

use crate::{
    dispatcher::Dispatcher,
    machine::ResumePoint,
    status::{PreparedPlayers, StoredStatus},
    write_request::{Upload, WriteRequest},
};

/// With nothing to write, it looks at the run this often.
const IDLE_PERIOD: Duration = Duration::from_millis(250);

pub struct RunWriter {
    run: Run,
    lease: Arc<Lease>,
    metrics: MetricsLog,
    steps: u64,
    keep_checkpoints: usize,
    dispatcher: Arc<Dispatcher>,
    /// The coordinator's. Empty until it listens.
    address: String,
    /// `None` until the first team starts.
    progress: Option<Progress>,
    /// The players that `progress` shows, while it is of the preparation.
    prepared_players: Option<u32>,
    /// What `progress` shows, once it is of the post-training fitting.
    fitting_batch: Option<u32>,
    warnings: Throttle,
}

impl RunWriter {
    /// It stores the status at once, so that what an earlier coordinator left is not taken for this one's.
    pub fn new(
        run: Run,
        lease: Arc<Lease>,
        metrics: MetricsLog,
        settings: &config::Settings,
        dispatcher: Arc<Dispatcher>,
    ) -> Self {
        let writer = Self {
            run,
            lease,
            metrics,
            steps: settings.train.steps,
            keep_checkpoints: settings.runtime.keep_checkpoints,
            dispatcher,
            address: String::new(),
            progress: None,
            prepared_players: None,
            fitting_batch: None,
            warnings: Throttle::default(),
        };
        writer.store_status();
        writer
    }

    /// Writes until [`WriteRequest::Close`] or the first error, and then releases the lease.
    ///
    /// An error fails the run, unless it is that another coordinator has taken the run over.
    pub fn run(mut self, requests: mpsc::Receiver<WriteRequest>, address: String) -> Result<()> {
        self.address = address;
        let outcome = self.write_until_closed(requests);
        self.progress = None;
        if let Err(error) = &outcome {
            self.dispatcher.fail_to_write(error);
        }
        if self.lease.check().is_ok() {
            self.store_status();
        }
        self.lease.release();
        outcome
    }

    fn write_until_closed(&mut self, requests: mpsc::Receiver<WriteRequest>) -> Result<()> {
        let mut next_routine = Instant::now();
        loop {
            let request = requests.recv_timeout(IDLE_PERIOD);
            let bytes = if let Ok(WriteRequest::Save(upload)) = &request { upload.bytes.len() } else { 0 };
            self.dispatcher.apply(|state| state.tracker.storage_called(bytes));
            if Instant::now() >= next_routine {
                self.lease.check()?;
                self.store_status();
                next_routine = Instant::now() + StoredStatus::PERIOD;
            }
            match request {
                Ok(WriteRequest::Resume(point)) => self.resume(point)?,
                Ok(WriteRequest::Append(record)) => self.append(&record)?,
                Ok(WriteRequest::Save(upload)) => self.save(upload)?,
                Ok(WriteRequest::Close) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {
                    self.show_preparation();
                    self.show_fitting();
                }
            }
            self.dispatcher.apply(|state| state.tracker.storage_answered());
        }
    }

    /// The run does not need its status, so a failure is only a warning.
    fn store_status(&self) {
        if let Err(error) = StoredStatus::write(&self.run, &self.address, self.dispatcher.status())
            && self.warnings.allows("status")
        {
            tracing::warn!("{error:#}");
        }
    }

    fn resume(&mut self, point: ResumePoint) -> Result<()> {
        if self.metrics.step > point.step {
            self.metrics.sync()?;
            self.metrics = MetricsLog::resume(&self.run, point.step)?;
        }
        announce(point);
        self.show_steps_from(point.step);
        self.show_preparation();
        Ok(())
    }

    fn show_steps_from(&mut self, step: u64) {
        self.progress = Some(Progress::new("train", Unit::Items("steps"), step, self.steps));
        self.prepared_players = None;
        self.fitting_batch = None;
    }

    /// Shows how many players the workers have embedded, while some are missing.
    fn show_preparation(&mut self) {
        let PreparedPlayers { saved, all } = self.dispatcher.apply(|state| state.tracker.prepared_players());
        if self.progress.is_none() || saved == all {
            return;
        }
        if self.prepared_players.is_none() {
            self.progress = Some(Progress::new("prepare", Unit::Items("players"), saved.into(), all.into()));
        }
        let shown = self.prepared_players.replace(saved).unwrap_or(saved);
        if let Some(progress) = &self.progress {
            progress.add(saved.saturating_sub(shown).into());
        }
    }

    fn append(&mut self, record: &StepRecord) -> Result<()> {
        if self.prepared_players.is_some() {
            self.show_steps_from(self.metrics.step);
        }
        self.metrics.append(record)?;
        if let Some(progress) = &self.progress {
            progress.note(format!("loss {:.3}", record.loss));
            // Not `advance`: a cancelled run stops through the state machine, after a checkpoint.
            progress.add(1);
        }
        Ok(())
    }

    /// Shows how far the post-training fitting has come, once it has begun.
    fn show_fitting(&mut self) {
        let Some((batch, batches)) = self.dispatcher.apply(|state| state.tracker.fitting_progress()) else {
            return;
        };
        if self.fitting_batch.is_none() {
            tracing::info!("the steps are done, and the post-training fitting has begun");
            self.progress = Some(Progress::new("fit", Unit::Items("batches"), 0, batches.into()));
        }
        let shown = self.fitting_batch.replace(batch).unwrap_or(0);
        if let Some(progress) = &self.progress {
            progress.add(batch.saturating_sub(shown).into());
        }
    }

    fn save(&mut self, upload: Upload) -> Result<()> {
        let Upload { kind, step, bytes, written, span } = upload;
        let _span = span.entered();
        // A checkpoint must never be ahead of the log on disk.
        self.metrics.sync()?;
        self.lease.check()?;
        if kind == PayloadKind::Model {
            self.run.model().write(&bytes)?;
        } else {
            self.run.checkpoints().at(step).write(&bytes)?;
            self.lease.check()?;
            self.run.checkpoints().prune(step, self.keep_checkpoints)?;
        }
        tracing::debug!("saved step {step}");
        self.dispatcher.apply(|state| state.machine.finish_saving(kind, step));
        let _ = written.send(());
        Ok(())
    }
}

/// Logs that a team starts to train, unless it is one worker at the start of a run.
fn announce(point: ResumePoint) {
    let ResumePoint { step, workers, is_from_checkpoint } = point;
    if workers == 0 || (step == 0 && workers == 1) {
        return;
    }
    let workers = counted(workers, "worker");
    if step > 0 && is_from_checkpoint {
        tracing::info!("resuming after step {step} with {workers}");
    } else {
        tracing::info!("training with {workers} from step {}", step + 1);
    }
}
