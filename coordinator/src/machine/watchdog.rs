//! Finding the members that hold a team up while their heartbeats go on.
//!
//! A team that is overdue is gathered. Those who were only waiting halt at once, and whoever does not has hung.
//! This acts on the run, so it waits longer than `status::pace`, which only tells the operator of a stall.

use std::time::Duration;

use chessprint_proto::v1::{Phase, StepReport};

use super::{MemberChange, StateMachine, Time, worker::Worker};

/// A step is overdue after this many timeouts...
const STEP_TIMEOUTS: u32 = 6;
/// ...or this many times as long as the last one took, if that is longer.
const STEP_TIMES: f32 = 10.0;
/// Work whose time is not known gets this many timeouts.
const UNKNOWN_WORK_TIMEOUTS: u32 = 60;
const MAX_DOUBLINGS: u32 = 6;
/// A member is suspended after this many timeouts without data, if another worker has some.
const STARVED_TIMEOUTS: u32 = 2;

/// When the team last made progress, and when the next is overdue.
pub struct ProgressClock {
    timeout: Duration,
    last_progress: Time,
    team: TeamShape,
    last_step: Option<StepTime>,
    work: Work,
    /// One for each overdue team since the last checkpoint, so that work which is only slow gets done in the end.
    doublings: u32,
}

/// What the time of a team's steps depends on.
#[derive(Clone, Copy, Default)]
pub struct TeamShape {
    pub workers: usize,
    pub uses_nccl: bool,
}

struct StepTime {
    /// Without its wait for data.
    seconds: f32,
    team: TeamShape,
}

/// What the team is doing.
#[derive(Clone, Copy, PartialEq)]
enum Work {
    /// Its members are getting the state that they start from.
    Loading,
    FirstStep,
    LaterSteps,
    Fitting,
}

impl ProgressClock {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            last_progress: Time::ZERO,
            team: TeamShape::default(),
            last_step: None,
            work: Work::Loading,
            doublings: 0,
        }
    }

    pub fn restart(&mut self, now: Time) {
        self.last_progress = now;
    }

    pub fn team_started(&mut self, team: TeamShape, now: Time) {
        if self.is_overdue(now) {
            self.doublings = MAX_DOUBLINGS.min(self.doublings + 1);
        }
        self.team = team;
        self.work = Work::Loading;
        self.restart(now);
    }

    pub fn step_taken(&mut self, record: &StepReport, now: Time) {
        self.last_step = Some(StepTime { seconds: record.seconds - record.wait_seconds, team: self.team });
        self.work = Work::LaterSteps;
        self.restart(now);
    }

    /// Of a validation, or of the post-training fitting.
    pub fn batch_begun(&mut self, is_fitting: bool, now: Time) {
        if is_fitting {
            self.work = Work::Fitting;
        }
        self.restart(now);
    }

    pub fn checkpoint_saved(&mut self, now: Time) {
        self.doublings = 0;
        self.restart(now);
    }

    pub fn is_taking_steps(&self) -> bool {
        self.work == Work::LaterSteps
    }

    /// The time since the last progress.
    pub fn pause(&self, now: Time) -> Duration {
        now.saturating_sub(self.last_progress)
    }

    /// Whether progress went on after `time` for longer than a step may take.
    pub fn has_gone_far_since(&self, time: Time) -> bool {
        self.last_progress.saturating_sub(time) > self.allowance(STEP_TIMEOUTS)
    }

    fn is_overdue(&self, now: Time) -> bool {
        let is_time_known =
            matches!(self.work, Work::FirstStep | Work::LaterSteps) && self.step_seconds().is_some();
        let timeouts = if is_time_known { STEP_TIMEOUTS } else { UNKNOWN_WORK_TIMEOUTS };
        self.pause(now) > self.allowance(timeouts).saturating_mul(1 << self.doublings)
    }

    /// How long a step of this team should take, if that follows from the last step.
    fn step_seconds(&self) -> Option<f32> {
        let last = self.last_step.as_ref().filter(|last| last.team.uses_nccl == self.team.uses_nccl)?;
        let shrinkage = last.team.workers as f32 / self.team.workers as f32;
        Some(last.seconds * shrinkage.max(1.0))
    }

    fn allowance(&self, timeouts: u32) -> Duration {
        let seconds = STEP_TIMES * self.step_seconds().unwrap_or(0.0);
        let by_steps = Duration::try_from_secs_f32(seconds).unwrap_or_default();
        by_steps.max(timeouts * self.timeout)
    }
}

impl StateMachine {
    /// At each tick.
    pub(super) fn watch_progress(&mut self) {
        if self.is_held_up_from_outside() {
            self.progress.restart(self.now);
        }
        if self.progress.work == Work::Loading && self.has_whole_team_started() {
            self.progress.work = Work::FirstStep;
            self.progress.restart(self.now);
        }
        let is_overdue = self.progress.is_overdue(self.now);
        // A worker that has nobody to take its place is left to go on.
        let has_substitute = self.view.team.len() > 1 || self.has_ready_spare();
        match self.view.phase() {
            Phase::Training if is_overdue && has_substitute => self.start_gathering(),
            Phase::Training => self.suspend_starved(),
            Phase::Saving if is_overdue => self.start_gathering(),
            Phase::Gathering if is_overdue => self.dismiss_hung(),
            _ => {}
        }
    }

    fn has_whole_team_started(&self) -> bool {
        let has_started = |worker: &Worker| worker.started_generation == Some(self.view.generation);
        self.view.phase() == Phase::Training
            && self.view.team.iter().all(|member| self.workers.get(&member.id).is_some_and(has_started))
    }

    /// Whether the wait is for the storage, for data or for a worker to come, and so is no member's fault.
    fn is_held_up_from_outside(&self) -> bool {
        let is_starved = |id| self.workers.get(id).is_some_and(|worker| worker.starved_since.is_some());
        let lacks_data =
            self.view.ingest.is_empty() || self.view.team.iter().any(|member| is_starved(&member.id));
        self.is_saving || self.workers.is_empty() || (self.view.phase() == Phase::Training && lacks_data)
    }

    fn dismiss_hung(&mut self) {
        let has_any_halted = self.workers.values().any(|worker| worker.halt_report.is_some());
        if !has_any_halted && !self.is_stopping {
            return;
        }
        let is_late = |asked_at: Time| self.now.saturating_sub(asked_at) > self.config.timeout;
        for id in self.ids_where(|worker| worker.is_awaited && worker.halt_asked_at.is_some_and(is_late)) {
            self.dismiss(id, MemberChange::Hung);
        }
    }

    /// Suspends the members that get no data, if another worker does.
    fn suspend_starved(&mut self) {
        let is_long = |since: Time| self.now.saturating_sub(since) > STARVED_TIMEOUTS * self.config.timeout;
        let mut starved = self.ids_where(|worker| worker.starved_since.is_some_and(is_long));
        starved.retain(|&id| self.is_in_team(id));
        let can_go_on = |worker: &Worker| {
            worker.starved_since.is_none() && (worker.is_staying() || self.is_ready(worker))
        };
        if starved.is_empty() || !self.workers.values().any(can_go_on) {
            return;
        }
        for id in starved {
            self.end_admission(id, MemberChange::Suspended("it gets no data from any ingest service".into()));
        }
        self.start_gathering();
    }
}
