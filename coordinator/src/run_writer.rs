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
use chessprint_store::{Lease, LeaseLost, MetricsLog, Run, StepRecord};
use chessprint_telemetry::{Progress, Unit, counted};

use crate::{
    dispatcher::Dispatcher,
    machine::ResumePoint,
    write_request::{Upload, WriteRequest},
};

/// The lease is checked at least this often, and around each checkpoint.
const LEASE_CHECK_PERIOD: Duration = Duration::from_secs(2);

pub struct RunWriter {
    run: Run,
    lease: Arc<Lease>,
    metrics: MetricsLog,
    steps: u64,
    keep_checkpoints: usize,
    /// `None` until the first team starts.
    progress: Option<Progress>,
}

impl RunWriter {
    pub fn new(
        run: Run,
        lease: Arc<Lease>,
        metrics: MetricsLog,
        train: &config::Train,
        runtime: &config::Runtime,
    ) -> Self {
        Self {
            run,
            lease,
            metrics,
            steps: train.steps,
            keep_checkpoints: runtime.keep_checkpoints,
            progress: None,
        }
    }

    /// Writes until [`WriteRequest::Close`] or the first error, and then releases the lease.
    ///
    /// An error fails the run, unless it is that another coordinator has taken the run over.
    pub fn run(mut self, requests: mpsc::Receiver<WriteRequest>, dispatcher: &Dispatcher) -> Result<()> {
        let outcome = self.write_until_closed(requests, dispatcher);
        self.progress = None;
        self.lease.release();
        if let Err(error) = &outcome {
            if error.is::<LeaseLost>() {
                dispatcher.apply(|state| state.machine.abandon());
            } else {
                dispatcher.fail(error);
            }
        }
        outcome
    }

    fn write_until_closed(
        &mut self,
        requests: mpsc::Receiver<WriteRequest>,
        dispatcher: &Dispatcher,
    ) -> Result<()> {
        let mut last_lease_check = Instant::now();
        loop {
            let request = requests.recv_timeout(LEASE_CHECK_PERIOD);
            if last_lease_check.elapsed() >= LEASE_CHECK_PERIOD {
                self.lease.check()?;
                last_lease_check = Instant::now();
            }
            match request {
                Ok(WriteRequest::Resume(point)) => self.resume(point)?,
                Ok(WriteRequest::Append(record)) => self.append(&record)?,
                Ok(WriteRequest::Save(upload)) => self.save(upload, dispatcher)?,
                Ok(WriteRequest::Close) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn resume(&mut self, point: ResumePoint) -> Result<()> {
        if self.metrics.step > point.step {
            self.metrics.sync()?;
            self.metrics = MetricsLog::resume(&self.run, point.step)?;
        }
        announce(point);
        self.progress = Some(Progress::new("train", Unit::Items("steps"), point.step, self.steps));
        Ok(())
    }

    fn append(&mut self, record: &StepRecord) -> Result<()> {
        self.metrics.append(record)?;
        if let Some(progress) = &self.progress {
            progress.note(format!("loss {:.3}", record.loss));
            // Not `advance`: a cancelled run stops through the state machine, after a checkpoint.
            progress.add(1);
        }
        Ok(())
    }

    fn save(&mut self, upload: Upload, dispatcher: &Dispatcher) -> Result<()> {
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
        dispatcher.apply(|state| state.machine.finish_saving(kind, step));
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
