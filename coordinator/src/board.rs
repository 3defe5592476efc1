//! What is known of a run beyond what the machine needs: for the live page, `status` and the metrics.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use chessprint_proto::v1::{
    Activity, Introduction, Phase, Point, RunStatus, StepReport, View, WorkerReport, WorkerStatus,
};
use chessprint_telemetry::metrics;

use crate::bottleneck;

const POINTS: u64 = 400;
/// The pace is taken over this long, or over this many steps if they take longer.
const PACE_TIME: Duration = Duration::from_secs(30);
const PACE_STEPS: usize = 5;

pub struct Board {
    /// The parts that never change.
    fixed: RunStatus,
    workers: BTreeMap<u64, Worker>,
    training: Curve,
    validation: Curve,
    step: u64,
    redone: u64,
    /// When the latest steps were logged.
    pace: VecDeque<Instant>,
    /// The newest checkpoint's step, and when it was written or else training began.
    saved: (u64, Option<Instant>),
}

struct Worker {
    report: WorkerReport,
    heard: Instant,
    /// The generation in which it is at work.
    works_in: Option<u64>,
    is_leaving: bool,
}

/// For each stretch of steps, their sums and their number.
#[derive(Default)]
struct Curve(BTreeMap<u64, (Point, f32)>);

impl Curve {
    fn add(&mut self, stretch: u64, point: Point) {
        let (sum, count) = self.0.entry(point.step.saturating_sub(1) / stretch).or_default();
        (*sum, *count) = (
            Point { step: point.step, loss: sum.loss + point.loss, accuracy: sum.accuracy + point.accuracy },
            *count + 1.0,
        );
    }

    fn points(&self) -> Vec<Point> {
        self.0
            .values()
            .map(|(sum, count)| Point {
                step: sum.step,
                loss: sum.loss / count,
                accuracy: sum.accuracy / count,
            })
            .collect()
    }
}

impl Board {
    /// With the steps that the log already holds.
    pub fn new(run: String, preset: String, steps: u64, logged: impl Iterator<Item = StepReport>) -> Self {
        let mut board = Self {
            fixed: RunStatus { run, preset, steps, ..RunStatus::default() },
            workers: BTreeMap::new(),
            training: Curve::default(),
            validation: Curve::default(),
            step: 0,
            redone: 0,
            pace: VecDeque::new(),
            saved: (0, None),
        };
        logged.for_each(|record| board.log(&record));
        board.pace.clear();
        board
    }

    pub fn join(&mut self, id: u64, Introduction { name, address, device, .. }: Introduction) {
        let report = WorkerReport { name, address, device, ..WorkerReport::default() };
        self.workers.insert(id, Worker { report, heard: Instant::now(), works_in: None, is_leaving: false });
    }

    pub fn part(&mut self, id: u64) {
        self.workers.remove(&id);
    }

    pub fn hear(&mut self, id: u64, status: &mut WorkerStatus) {
        // Such a step is never logged, and an alert should still see it.
        if let Some(record) = status.records.iter().find(|record| !record.is_finite()) {
            metrics::LOSS.set(if record.loss.is_finite() { f64::NAN } else { record.loss.into() });
        }
        let Some(worker) = self.workers.get_mut(&id) else { return };
        (worker.heard, worker.is_leaving) = (Instant::now(), status.is_leaving);
        worker.works_in = (status.activity() == Activity::Working).then_some(status.generation);
        (worker.report.step, worker.report.memory_bytes) =
            (status.state.unwrap_or_default().step, status.memory_bytes);
        worker.report.phases = std::mem::take(&mut status.phases);
        worker.report.phases.retain(|name, seconds| {
            chessprint_telemetry::phases::ALL.contains(&&**name) && seconds.is_finite()
        });
    }

    /// Training goes on after `step`.
    pub fn begin(&mut self, step: u64) {
        let redone = self.step.saturating_sub(step);
        metrics::STEPS_REDONE_TOTAL.inc_by(redone as f64);
        (self.redone, self.step) = (self.redone + redone, step);
        [&mut self.training, &mut self.validation]
            .into_iter()
            .for_each(|curve| curve.0.retain(|_, (sum, _)| sum.step <= step));
        self.pace = [Instant::now()].into();
        self.saved.1.get_or_insert_with(Instant::now);
    }

    pub fn log(
        &mut self,
        &StepReport { step, loss, accuracy, gradient_norm, validation_loss, validation_accuracy, .. }: &StepReport,
    ) {
        let stretch = self.fixed.steps.div_ceil(POINTS);
        self.training.add(stretch, Point { step, loss, accuracy });
        if let Some((loss, accuracy)) = validation_loss.zip(validation_accuracy) {
            self.validation.add(stretch, Point { step, loss, accuracy });
            metrics::VALIDATION_LOSS.set(loss.into());
        }
        if metrics::LOSS.get().is_finite() {
            metrics::LOSS.set(loss.into());
        }
        metrics::GRADIENT_NORM.set(gradient_norm.into());
        self.step = step;
        self.pace.push_back(Instant::now());
        while self.pace.len() > PACE_STEPS && self.pace[0].elapsed() > PACE_TIME {
            self.pace.pop_front();
        }
    }

    /// Sets the metrics that follow the view or the clock.
    pub fn tick(&mut self, view: &View) {
        if std::mem::replace(&mut self.saved.0, view.saved) != view.saved && self.saved.1.is_some() {
            self.saved.1 = Some(Instant::now());
        }
        metrics::STEP.set(self.step as f64);
        metrics::STEPS_WANTED.set(self.fixed.steps as f64);
        metrics::INGEST_SERVICES.set(view.ingest.len() as f64);
        metrics::CHECKPOINT_AGE_SECONDS.set(self.checkpoint_age().into());
        for (role, count) in
            [("team", view.team.len()), ("spare", self.workers.len().saturating_sub(view.team.len()))]
        {
            metrics::WORKERS.with_label_values(&[role]).set(count as f64);
        }
    }

    fn checkpoint_age(&self) -> f32 {
        self.saved.1.map_or(0.0, |when| when.elapsed().as_secs_f32())
    }

    pub fn status(&self, view: &View) -> RunStatus {
        let report = |(id, worker): (&u64, &Worker)| {
            let rank = view.team.iter().position(|member| member.id == *id);
            let state = match rank {
                _ if worker.is_leaving => "leaving",
                Some(_) if worker.works_in == Some(view.generation) => "working",
                None if view.phase() == Phase::Training => "spare",
                _ => "starting",
            };
            let first_shard = |rank: usize| rank as u32 * view.shards / view.team.len() as u32;
            let shards = rank.map_or(0, |rank| first_shard(rank + 1) - first_shard(rank));
            let phases = if state == "working" { worker.report.phases.clone() } else { BTreeMap::new() };
            WorkerReport {
                state: state.into(),
                shards,
                phases,
                silent_seconds: worker.heard.elapsed().as_secs_f32(),
                ..worker.report.clone()
            }
        };
        let state = match view.phase() {
            Phase::Gathering => "waiting".into(),
            Phase::Training if self.step == self.fixed.steps => "finishing".into(),
            phase => format!("{phase:?}").to_lowercase(),
        };
        let pace = self
            .pace
            .front()
            .filter(|_| state == "training")
            .map_or(0.0, |first| (self.pace.len() - 1) as f32 / first.elapsed().as_secs_f32().max(1e-3));
        let workers: Vec<_> = self.workers.iter().map(report).collect();
        let mut status = RunStatus {
            state,
            step: self.step,
            steps_per_second: pace,
            seconds_left: (pace > 0.0).then(|| (self.fixed.steps - self.step) as f32 / pace),
            saved: view.saved,
            checkpoint_age_seconds: self.checkpoint_age(),
            steps_redone: self.redone,
            training: self.training.points(),
            validation: self.validation.points(),
            phases: bottleneck::mean_phases(&workers),
            workers,
            ingest: view.ingest.clone(),
            ..self.fixed.clone()
        };
        status.bottleneck = if view.has_ended() { view.reason.clone() } else { bottleneck::name(&status) };
        status
    }
}
