//! What is known of a run beyond what the state machine needs: for the live page, `status` and the metrics.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    time::{Duration, Instant},
};

use chessprint_proto::v1::{
    Activity, Introduction, Phase, Point, RunStatus, StepReport, View, WorkerReport, WorkerStatus,
};
use chessprint_telemetry::{metrics, phases};

use crate::{bottleneck, curve::LearningCurve};

/// The rate of steps is measured over this long...
const RATE_WINDOW: Duration = Duration::from_secs(30);
/// ...or over this many steps, if they take longer.
const RATE_MIN_STEPS: usize = 5;
/// Keeps the rate finite just after a team has started.
const RATE_MIN_SECONDS: f32 = 1e-3;

pub struct StatusTracker {
    /// The run's folder.
    run: String,
    preset: String,
    total_steps: u64,
    /// By id.
    workers: BTreeMap<u64, TrackedWorker>,
    training: LearningCurve,
    validation: LearningCurve,
    step: u64,
    steps_redone: u64,
    /// When the latest steps were logged.
    step_times: VecDeque<Instant>,
    /// The newest checkpoint's step.
    saved_step: u64,
    /// When that checkpoint was written, or else when training began. `None` before training begins.
    saved_at: Option<Instant>,
}

struct TrackedWorker {
    /// The fields that the worker itself reports.
    report: WorkerReport,
    last_heard: Instant,
    /// The generation in which it is at work.
    working_generation: Option<u64>,
    is_leaving: bool,
}

impl StatusTracker {
    /// `logged` are the steps that the metrics log already holds.
    pub fn new(
        run: String,
        preset: String,
        total_steps: u64,
        logged: impl Iterator<Item = StepReport>,
    ) -> Self {
        let mut tracker = Self {
            run,
            preset,
            total_steps,
            workers: BTreeMap::new(),
            training: LearningCurve::new(total_steps),
            validation: LearningCurve::new(total_steps),
            step: 0,
            steps_redone: 0,
            step_times: VecDeque::new(),
            saved_step: 0,
            saved_at: None,
        };
        for record in logged {
            tracker.record_step(&record);
        }
        // Those steps were not taken just now.
        tracker.step_times.clear();
        tracker
    }

    pub fn join(&mut self, id: u64, introduction: Introduction) {
        let Introduction { name, address, device, .. } = introduction;
        let report = WorkerReport { name, address, device, ..WorkerReport::default() };
        let worker =
            TrackedWorker { report, last_heard: Instant::now(), working_generation: None, is_leaving: false };
        self.workers.insert(id, worker);
    }

    pub fn disconnect(&mut self, id: u64) {
        self.workers.remove(&id);
    }

    /// Takes the phase times out of `status`, since the state machine has no use for them.
    pub fn heartbeat(&mut self, id: u64, status: &mut WorkerStatus) {
        // A step that is not finite is never logged, and an alert should still see it.
        if let Some(record) = status.records.iter().find(|record| !record.is_finite()) {
            metrics::LOSS.set(if record.loss.is_finite() { f64::NAN } else { record.loss.into() });
        }
        let Some(worker) = self.workers.get_mut(&id) else { return };
        worker.last_heard = Instant::now();
        worker.is_leaving = status.is_leaving;
        worker.working_generation = (status.activity() == Activity::Working).then_some(status.generation);
        worker.report.step = status.state.unwrap_or_default().step;
        worker.report.memory_bytes = status.memory_bytes;
        worker.report.phases = mem::take(&mut status.phases);
        worker
            .report
            .phases
            .retain(|name, seconds| phases::ALL.contains(&name.as_str()) && seconds.is_finite());
    }

    /// A team continues after `step`, and takes any later steps again.
    pub fn resume_after(&mut self, step: u64) {
        let redone = self.step.saturating_sub(step);
        metrics::STEPS_REDONE_TOTAL.inc_by(redone as f64);
        self.steps_redone += redone;
        self.step = step;
        self.training.truncate(step);
        self.validation.truncate(step);
        self.step_times = [Instant::now()].into();
        self.saved_at.get_or_insert_with(Instant::now);
    }

    pub fn record_step(&mut self, record: &StepReport) {
        let step = record.step;
        self.training.add(Point { step, loss: record.loss, accuracy: record.accuracy });
        if let Some(loss) = record.validation_loss
            && let Some(accuracy) = record.validation_accuracy
        {
            self.validation.add(Point { step, loss, accuracy });
            metrics::VALIDATION_LOSS.set(loss.into());
        }
        // A loss that is not finite stays, for the alert.
        if metrics::LOSS.get().is_finite() {
            metrics::LOSS.set(record.loss.into());
        }
        metrics::GRADIENT_NORM.set(record.gradient_norm.into());
        self.step = step;
        self.step_times.push_back(Instant::now());
        while self.step_times.len() > RATE_MIN_STEPS && self.step_times[0].elapsed() > RATE_WINDOW {
            self.step_times.pop_front();
        }
    }

    /// Sets the metrics that follow the view or the clock.
    pub fn tick(&mut self, view: &View) {
        if self.saved_step != view.saved && self.saved_at.is_some() {
            self.saved_at = Some(Instant::now());
        }
        self.saved_step = view.saved;
        metrics::STEP.set(self.step as f64);
        metrics::STEPS_WANTED.set(self.total_steps as f64);
        metrics::INGEST_SERVICES.set(view.ingest.len() as f64);
        metrics::CHECKPOINT_AGE_SECONDS.set(self.checkpoint_age_seconds().into());
        let spares = self.workers.len().saturating_sub(view.team.len());
        metrics::WORKERS.with_label_values(&["team"]).set(view.team.len() as f64);
        metrics::WORKERS.with_label_values(&["spare"]).set(spares as f64);
    }

    pub fn status(&self, view: &View) -> RunStatus {
        let state = self.state_name(view);
        let rate = if state == "training" { self.steps_per_second() } else { 0.0 };
        let workers: Vec<_> = self.workers.iter().map(|(&id, worker)| worker.report(id, view)).collect();
        let mut status = RunStatus {
            run: self.run.clone(),
            preset: self.preset.clone(),
            state,
            step: self.step,
            steps: self.total_steps,
            steps_per_second: rate,
            seconds_left: (rate > 0.0).then(|| (self.total_steps - self.step) as f32 / rate),
            saved: view.saved,
            checkpoint_age_seconds: self.checkpoint_age_seconds(),
            steps_redone: self.steps_redone,
            training: self.training.points(),
            validation: self.validation.points(),
            phases: bottleneck::mean_phase_times(&workers),
            workers,
            ingest: view.ingest.clone(),
            bottleneck: String::new(),
        };
        status.bottleneck =
            if view.has_ended() { view.reason.clone() } else { bottleneck::describe(&status) };
        status
    }

    /// The run's phase, as users see it.
    fn state_name(&self, view: &View) -> String {
        match view.phase() {
            Phase::Gathering => "waiting".into(),
            Phase::Training if self.step == self.total_steps => "finishing".into(),
            phase => format!("{phase:?}").to_lowercase(),
        }
    }

    fn steps_per_second(&self) -> f32 {
        let Some(first) = self.step_times.front() else { return 0.0 };
        (self.step_times.len() - 1) as f32 / first.elapsed().as_secs_f32().max(RATE_MIN_SECONDS)
    }

    fn checkpoint_age_seconds(&self) -> f32 {
        self.saved_at.map_or(0.0, |saved_at| saved_at.elapsed().as_secs_f32())
    }
}

impl TrackedWorker {
    fn report(&self, id: u64, view: &View) -> WorkerReport {
        let rank = view.team.iter().position(|member| member.id == id);
        let state = if self.is_leaving {
            "leaving"
        } else if rank.is_some() && self.working_generation == Some(view.generation) {
            "working"
        } else if rank.is_none() && view.phase() == Phase::Training {
            "spare"
        } else {
            "starting"
        };
        WorkerReport {
            state: state.into(),
            shards: rank.map_or(0, |rank| first_shard(rank + 1, view) - first_shard(rank, view)),
            phases: if state == "working" { self.report.phases.clone() } else { BTreeMap::new() },
            silent_seconds: self.last_heard.elapsed().as_secs_f32(),
            ..self.report.clone()
        }
    }
}

/// The first shard of a batch that the worker of this rank computes.
fn first_shard(rank: usize, view: &View) -> u32 {
    rank as u32 * view.shards / view.team.len() as u32
}
