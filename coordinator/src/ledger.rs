//! The state of a run, and every write to its folder.

use std::{
    fs::{File, TryLockError},
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use chessprint_proto::v1::Directive;
use chessprint_store::{
    MetricsLog, ModelInfo, Run, RunInfo, Settings, StepRecord, TensorFile, file,
    folder::{self, Claim, Kind},
};
use chessprint_telemetry::{Progress, Unit};

use crate::{
    Job,
    planner::{self, Planner},
    resume,
};

/// Checkpoints taken by the clock may cost at most one part in this many of the time.
const CHECKPOINT_BUDGET: u32 = 50;

/// How a run ended, short of failing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The model is written.
    Finished,
    /// It was asked to stop, and the same command resumes it after this step.
    Stopped(u64),
}

pub struct Ledger {
    run: Run,
    pub settings: Settings,
    init: Option<PathBuf>,
    metrics: MetricsLog,
    progress: Option<Progress>,
    /// Counts the workers that have joined. Only the latest is heard.
    pub generation: u64,
    /// The last step reported, and the last step saved.
    pub step: u64,
    pub saved: u64,
    /// When the last checkpoint was asked for or saved, and how long it took.
    checkpointed: Instant,
    checkpoint_cost: Duration,
    pub is_stopping: bool,
    _guards: (File, Claim),
}

impl Ledger {
    /// Begins the run or takes it up again. Nothing is written unless the job can go ahead.
    pub fn open(job: Job) -> Result<(Self, Planner)> {
        let Job { out, settings, data, fingerprint, counts, init } = job;
        let held_out = planner::held_out(counts.len(), &settings.train);
        let planner = Planner::new(&counts, &held_out, &settings)?;
        let init_checksum = init.as_deref().map(file::read).transpose()?.map(|bytes| file::checksum(&bytes));
        let info = RunInfo {
            task: "style".into(),
            data: std::path::absolute(data)?,
            fingerprint,
            init: init_checksum,
            held_out,
        };

        let (claim, run) = (folder::claim(&out, Kind::Run)?, Run::at(&out));
        let lock =
            File::create(out.join(".lock")).with_context(|| format!("cannot write to {}", out.display()))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("{} is being trained by another process", out.display());
        }
        let saved = run.checkpoints().newest_whole()?;
        if run.has_progress() {
            resume::check(&run, saved, &info, &settings)?;
        }
        run.record(&info, &settings)?;
        let ledger = Self {
            metrics: MetricsLog::resume(
                &run.metrics_path(),
                if run.model_path().exists() { u64::MAX } else { saved },
            )?,
            run,
            settings,
            init,
            progress: None,
            generation: 0,
            step: saved,
            saved,
            checkpointed: Instant::now(),
            checkpoint_cost: Duration::ZERO,
            is_stopping: false,
            _guards: (lock, claim),
        };
        Ok((ledger, planner))
    }

    /// Whether the model of the last step is already there.
    pub fn is_finished(&self) -> bool {
        TensorFile::<ModelInfo>::read(&self.run.model_path())
            .is_ok_and(|model| model.info.step == self.settings.train.steps)
    }

    /// Starts a generation from the last checkpoint.
    pub fn admit_worker(&mut self) -> Result<()> {
        self.generation += 1;
        self.step = self.saved;
        self.metrics = MetricsLog::resume(&self.run.metrics_path(), self.saved)?;
        self.checkpointed = Instant::now();
        if self.saved > 0 {
            tracing::info!("resuming after step {}", self.saved);
        }
        self.progress =
            Some(Progress::new("train", Unit::Items("steps"), self.saved, self.settings.train.steps));
        Ok(())
    }

    /// The file that a generation starts from; empty to start from the seed.
    pub fn starting_state(&self) -> Result<Vec<u8>> {
        let path =
            if self.saved > 0 { Some(self.run.checkpoints().path(self.saved)) } else { self.init.clone() };
        path.map_or(Ok(Vec::new()), |path| file::read(&path))
    }

    /// Logs the next step, and says what the worker does now.
    pub fn record(&mut self, record: &StepRecord) -> Result<Directive> {
        ensure!(
            record.loss.is_finite() && record.gradient_norm.is_finite(),
            "the loss is not finite at step {}: lower optimiser.learning_rate. The last checkpoint is intact",
            record.step
        );
        self.metrics.append(record)?;
        self.step = record.step;
        if let Some(progress) = &self.progress {
            progress.note(format!("loss {:.3}", record.loss));
            progress.advance(1);
        }
        let runtime = &self.settings.runtime;
        let interval =
            Duration::from_secs(runtime.checkpoint_seconds).max(self.checkpoint_cost * CHECKPOINT_BUDGET);
        let checkpoint = self.is_stopping
            || self.step == self.settings.train.steps
            || self.step.is_multiple_of(runtime.checkpoint_steps)
            || self.checkpointed.elapsed() >= interval;
        if checkpoint {
            self.checkpointed = Instant::now();
        }
        Ok(Directive { checkpoint, stop: self.is_stopping })
    }

    /// Saves the checkpoint of the last step, or the finished model.
    #[tracing::instrument(name = "checkpoint", level = "debug", skip_all, fields(step = self.step))]
    pub fn save(&mut self, bytes: &[u8], is_model: bool) -> Result<()> {
        self.metrics.sync()?;
        if is_model {
            self.progress = None;
            return file::write(&self.run.model_path(), bytes);
        }
        self.run.checkpoints().save(self.step, bytes, self.settings.runtime.keep_checkpoints)?;
        (self.saved, self.checkpoint_cost) = (self.step, self.checkpointed.elapsed());
        Ok(())
    }
}
