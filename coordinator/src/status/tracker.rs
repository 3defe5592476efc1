//! Follows a run's events, and says from them how it is doing.

use std::time::{Duration, Instant};

use chessprint_proto::v1::{Activity, Event, Phase, Point, RunStatus, StepReport, View, WorkerStatus};
use chessprint_telemetry::{Throttle, duration, metrics};

use super::{
    bottleneck,
    curve::LearningCurve,
    members::{Members, shortened},
    pace::Pace,
    preparing::{PreparedPlayers, Preparing},
    timeline::{CHECKPOINT, Timeline},
};
use crate::machine::MemberChange;

/// The storage is called away when one write or check has taken this long...
const SLOW_STORAGE: Duration = Duration::from_secs(10);
/// ...and a second more for each so many bytes.
const SLOW_BYTES_PER_SECOND: u64 = 5 << 20;

/// What does not change while a coordinator runs.
pub struct RunFacts {
    /// The run's folder.
    pub run: String,
    pub preset: String,
    pub steps: u64,
    /// `services.stall_seconds`.
    pub shortest_stall: Duration,
}

pub struct StatusTracker {
    pub members: Members,
    facts: RunFacts,
    preparing: Preparing,
    /// In the post-training fitting.
    fitting_batches: u32,
    timeline: Timeline,
    pace: Pace,
    training: LearningCurve,
    validation: LearningCurve,
    step: u64,
    steps_redone: u64,
    /// The newest checkpoint's step.
    saved_step: u64,
    /// When that checkpoint was written, or else when training began. `None` before training begins.
    saved_at: Option<Instant>,
    /// Whether the team has taken a step.
    has_team_stepped: bool,
    /// The most batches of a validation or of the fitting that a member has begun since the last step.
    batches_begun: u32,
    is_fitting: bool,
    /// What a stuck worker last said, unless there has been progress since.
    stuck_fault: Option<String>,
    /// `None` unless the writer is waiting for the storage.
    storage_call: Option<StorageCall>,
    stalled_at: Option<Instant>,
    has_ended: bool,
    log_throttle: Throttle,
}

struct StorageCall {
    began: Instant,
    bytes: u64,
}

/// The events.
impl StatusTracker {
    /// `logged` are the steps that the metrics log already holds, and `events` those of earlier coordinators.
    pub fn new(
        facts: RunFacts,
        view: &View,
        logged: impl Iterator<Item = StepReport>,
        events: Vec<Event>,
    ) -> Self {
        let now = Instant::now();
        let mut tracker = Self {
            members: Members::default(),
            timeline: Timeline::new(events),
            pace: Pace::new(facts.shortest_stall, now),
            training: LearningCurve::new(facts.steps),
            validation: LearningCurve::new(facts.steps),
            facts,
            preparing: Preparing::Nothing,
            fitting_batches: 0,
            step: 0,
            steps_redone: 0,
            saved_step: view.saved,
            saved_at: None,
            has_team_stepped: false,
            batches_begun: 0,
            is_fitting: false,
            stuck_fault: None,
            storage_call: None,
            stalled_at: None,
            has_ended: view.has_ended(),
            log_throttle: Throttle::default(),
        };
        for record in logged {
            tracker.add_to_history(&record, now);
        }
        tracker.step = tracker.step.max(view.saved);
        tracker.pace.restart_rate(now);
        tracker
    }

    /// A coordinator has taken up the run.
    pub fn started(&mut self) {
        if self.timeline.is_empty() && self.step == 0 {
            self.add_event("started", "The run began.".into());
        } else {
            self.add_event("restarted", "A new coordinator took up the run.".into());
        }
    }

    /// The run's batches are known from now on.
    pub fn planned(&mut self, fitting_batches: u32) {
        self.fitting_batches = fitting_batches;
        self.preparing(Preparing::Nothing);
    }

    pub fn preparing(&mut self, preparing: Preparing) {
        self.preparing = preparing;
        self.made_progress();
        if !self.has_team_stepped {
            self.pace.restart_rate(Instant::now());
        }
    }

    pub fn heartbeat(&mut self, id: u64, status: &mut WorkerStatus, view: &View) {
        // A step that is not finite is never logged, and an alert should still see it.
        if let Some(record) = status.records.iter().find(|record| !record.is_finite()) {
            metrics::LOSS.set(if record.loss.is_finite() { f64::NAN } else { record.loss.into() });
        }
        self.members.heartbeat(id, status, view);
        if status.generation != view.generation || view.phase() == Phase::Gathering {
            return;
        }
        if status.activity() == Activity::Stuck {
            self.stuck_fault = Some(shortened(&status.fault));
        }
        // Until its last step is logged, its batches are not of the step that the log is waiting for.
        let is_after_last_step = status.state.is_some_and(|state| state.step == self.step);
        if is_after_last_step && status.batches_begun > self.batches_begun {
            self.batches_begun = status.batches_begun;
            self.is_fitting = status.is_fitting;
            self.made_progress();
        }
    }

    pub fn member_changed(&mut self, name: &str, change: &MemberChange) {
        let (kind, what) = match change {
            MemberChange::Admitted => ("joined", "has joined".into()),
            MemberChange::Left => ("left", "has left".into()),
            MemberChange::Gone => ("lost", "has gone".into()),
            MemberChange::Silent => ("lost", "is silent, and is dropped".into()),
            MemberChange::Hung => ("lost", "has hung, and is dropped".into()),
            MemberChange::Suspended(reason) => ("suspended", format!("is suspended: {}", shortened(reason))),
        };
        if !matches!(change, MemberChange::Admitted | MemberChange::Left) {
            tracing::warn!("the worker {name} {what}");
        }
        self.add_event(kind, format!("The worker {name} {what}."));
    }

    pub fn nccl_failed(&mut self) {
        let text = "NCCL teams take no step, so gradients go over gRPC until the coordinator is restarted.";
        tracing::warn!("{text}");
        self.add_event("suspended", text.into());
    }

    pub fn ingest_joined(&mut self, address: &str) {
        self.add_event("joined", format!("The ingest service at {address} has joined."));
    }

    pub fn ingest_lost(&mut self, address: &str) {
        if self.has_ended {
            return;
        }
        if self.log_throttle.allows(address) {
            tracing::warn!("the ingest service at {address} has gone");
        }
        self.add_event("lost", format!("The ingest service at {address} has gone."));
    }

    /// A team continues after `step`, and takes any later steps again.
    pub fn resume_after(&mut self, step: u64) {
        let redone = self.step.saturating_sub(step);
        metrics::STEPS_REDONE_TOTAL.inc_by(redone as f64);
        self.steps_redone += redone;
        self.step = step;
        self.training.truncate(step);
        self.validation.truncate(step);
        self.pace.restart_rate(Instant::now());
        self.saved_at.get_or_insert_with(Instant::now);
        self.has_team_stepped = false;
        self.batches_begun = 0;
        self.is_fitting = false;
    }

    pub fn record_step(&mut self, record: &StepReport) {
        self.add_to_history(record, Instant::now());
        if let Some(loss) = record.validation_loss {
            metrics::VALIDATION_LOSS.set(loss.into());
        }
        // A loss that is not finite stays, for the alert.
        if metrics::LOSS.get().is_finite() {
            metrics::LOSS.set(record.loss.into());
        }
        metrics::GRADIENT_NORM.set(record.gradient_norm.into());
        self.has_team_stepped = true;
        self.batches_begun = 0;
        self.made_progress();
    }

    /// The writer begins to wait for the storage to take so many bytes.
    pub fn storage_called(&mut self, bytes: usize) {
        self.storage_call = Some(StorageCall { began: Instant::now(), bytes: bytes as u64 });
    }

    pub fn storage_answered(&mut self) {
        self.storage_call = None;
    }

    /// Notices a new checkpoint, and the run's end.
    pub fn follow(&mut self, view: &View) {
        if self.saved_step != view.saved {
            self.saved_step = view.saved;
            self.saved_at = Some(Instant::now());
            self.add_event(CHECKPOINT, format!("Step {} was saved.", view.saved));
        }
        if view.has_ended() && !self.has_ended {
            self.has_ended = true;
            self.stalled_at = None;
            let text = match view.phase() {
                Phase::Finished => "The model was written.".into(),
                Phase::Failed => format!("The run failed: {}.", view.reason),
                _ => format!("The run was stopped, and resumes after step {}.", view.saved),
            };
            self.add_event(&self.state_name(view), text);
        }
    }

    /// Notices a stall, logs warnings, and sets the metrics that follow the view or the clock.
    pub fn tick(&mut self, view: &View) {
        if !self.has_ended {
            self.members.log_warnings(view);
            if matches!(self.preparing, Preparing::Split) {
                self.made_progress();
            }
            if self.stalled_at.is_none() && self.is_overdue(view) {
                self.stall(view);
            }
        }
        metrics::STALLED.set(if self.stalled_at.is_some() { 1.0 } else { 0.0 });
        metrics::STEP.set(self.step as f64);
        metrics::STEPS_WANTED.set(self.facts.steps as f64);
        metrics::INGEST_SERVICES.set(view.ingest.len() as f64);
        metrics::CHECKPOINT_AGE_SECONDS.set(self.checkpoint_age_seconds().into());
        let spares = self.members.count().saturating_sub(view.team.len());
        metrics::WORKERS.with_label_values(&["team"]).set(view.team.len() as f64);
        metrics::WORKERS.with_label_values(&["spare"]).set(spares as f64);
    }

    fn add_event(&mut self, kind: &str, text: String) {
        self.timeline.add(kind, self.step, text);
    }

    fn add_to_history(&mut self, record: &StepReport, now: Instant) {
        let step = record.step;
        self.training.add(Point { step, loss: record.loss, accuracy: record.accuracy });
        if let Some(loss) = record.validation_loss
            && let Some(accuracy) = record.validation_accuracy
        {
            self.validation.add(Point { step, loss, accuracy });
        }
        self.step = step;
        self.pace.add_step(record.seconds - record.wait_seconds, now);
    }

    fn made_progress(&mut self) {
        let now = Instant::now();
        if self.stalled_at.take().is_some() {
            let pause = duration(self.pace.pause(now).as_secs_f32());
            tracing::info!("the run goes on, after {pause} without a step");
            self.add_event("recovered", format!("The run went on, after {pause} without a step."));
            self.pace.restart_rate(now);
        }
        self.stuck_fault = None;
        self.pace.note_progress(now);
    }

    fn stall(&mut self, view: &View) {
        let now = Instant::now();
        self.stalled_at = Some(now);
        let cause = self.stall_cause(view);
        let pause = duration(self.pace.pause(now).as_secs_f32());
        tracing::warn!("the run is stalled, with no step for {pause}. {cause}");
        self.add_event("stalled", format!("The run stalled. {cause}"));
    }
}

/// What follows from them.
impl StatusTracker {
    pub fn status(&self, view: &View) -> RunStatus {
        let now = Instant::now();
        let state = self.state_name(view);
        let fault = self.fault(view);
        let rate = if state == "training" && fault.is_none() { self.pace.steps_per_second(now) } else { 0.0 };
        let is_stalled = self.stalled_at.is_some();
        let workers = if self.has_ended { Vec::new() } else { self.members.reports(view, is_stalled) };
        let phases = bottleneck::mean_phase_times(&workers);
        let explanation = if self.has_ended {
            view.reason.clone()
        } else if is_stalled {
            self.stall_cause(view)
        } else if let Some(fault) = fault {
            fault
        } else if let Some(preparation) = self.preparing.describe() {
            preparation.into()
        } else if state == "finishing" {
            "The steps are done, and the first worker is finishing the model.".into()
        } else {
            bottleneck::describe(&workers, &phases)
        };
        RunStatus {
            run: self.facts.run.clone(),
            preset: self.facts.preset.clone(),
            state,
            step: self.step,
            steps: self.facts.steps,
            steps_per_second: rate,
            seconds_left: (rate > 0.0).then(|| self.facts.steps.saturating_sub(self.step) as f32 / rate),
            saved: view.saved,
            checkpoint_age_seconds: self.checkpoint_age_seconds(),
            steps_redone: self.steps_redone,
            training: self.training.points(),
            validation: self.validation.points(),
            phases,
            workers,
            ingest: if self.has_ended { Vec::new() } else { view.ingest.clone() },
            bottleneck: explanation,
            stalled_seconds: self.stalled_at.map(|_| self.pace.pause(now).as_secs_f32()),
            warnings: self.warnings(view),
            events: self.timeline.events(),
            fitting_batch: self.fitting_progress().map_or(0, |(batch, _)| batch),
            fitting_batches: self.fitting_batches,
            prepared_players: self.prepared_players().saved,
            players_to_prepare: self.prepared_players().all,
        }
    }

    pub fn prepared_players(&self) -> PreparedPlayers {
        self.preparing.players()
    }

    /// How long it has been since the run was found to be stalled.
    pub fn stalled_for(&self) -> Option<Duration> {
        self.stalled_at.map(|stalled_at| stalled_at.elapsed())
    }

    /// While the post-training fitting is under way, the batches that it has begun and how many there are.
    pub fn fitting_progress(&self) -> Option<(u32, u32)> {
        let batches = self.fitting_batches;
        (self.is_fitting && !self.has_ended).then_some((self.batches_begun.min(batches), batches))
    }

    /// In sentences.
    pub fn stall_cause(&self, view: &View) -> String {
        let known: Vec<_> = [self.storage_fault(), self.fault(view)].into_iter().flatten().collect();
        if !known.is_empty() {
            known.join(" ")
        } else if self.storage_call.as_ref().is_some_and(|call| call.bytes > 0) {
            "A checkpoint is being written.".into()
        } else if view.phase() == Phase::Saving {
            "A worker has been asked for its state, and has not sent it.".into()
        } else if view.phase() == Phase::Gathering
            && let Some(name) = self.members.first_at_work()
        {
            format!("The team is changing, and the worker {name} has not halted.")
        } else if self.is_fitting {
            "The first worker is not getting on with the post-training fitting.".into()
        } else if self.has_team_stepped && view.phase() == Phase::Training {
            "The workers are connected, and do not finish their step.".into()
        } else {
            "The workers are connected, and have not yet taken a step together.".into()
        }
    }

    fn is_overdue(&self, view: &View) -> bool {
        let pause = self.pace.pause(Instant::now());
        if pause <= self.pace.allowance(false) {
            return false;
        }
        let has_known_cause = self.storage_fault().is_some() || self.fault(view).is_some();
        let is_work_unknown = !self.has_team_stepped || self.is_finishing();
        has_known_cause || pause > self.pace.allowance(is_work_unknown)
    }

    /// Why no step can be taken just now.
    fn fault(&self, view: &View) -> Option<String> {
        let stuck = self.stuck_fault.as_ref().map(|fault| format!("The workers cannot go on: {fault}."));
        self.members.fault(view).or(stuck)
    }

    /// Steps go on without the storage, until one has to wait for a checkpoint.
    fn storage_fault(&self) -> Option<String> {
        let call = self.storage_call.as_ref()?;
        let wait = call.began.elapsed();
        let text = || format!("The run's storage has not answered for {}.", duration(wait.as_secs_f32()));
        (wait > SLOW_STORAGE + Duration::from_secs(call.bytes / SLOW_BYTES_PER_SECOND)).then(text)
    }

    fn warnings(&self, view: &View) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.has_ended {
            warnings.extend(self.storage_fault());
            warnings.extend(self.members.warnings(view).into_values());
        }
        warnings
    }

    fn is_finishing(&self) -> bool {
        self.is_fitting || self.step == self.facts.steps
    }

    /// The run's phase, as users see it.
    fn state_name(&self, view: &View) -> String {
        match view.phase() {
            _ if self.stalled_at.is_some() => "stalled".into(),
            Phase::Gathering => "waiting".into(),
            Phase::Training if self.preparing.describe().is_some() => "preparing".into(),
            Phase::Training if self.is_finishing() => "finishing".into(),
            phase => format!("{phase:?}").to_lowercase(),
        }
    }

    fn checkpoint_age_seconds(&self) -> f32 {
        self.saved_at.map_or(0.0, |saved_at| saved_at.elapsed().as_secs_f32())
    }
}
