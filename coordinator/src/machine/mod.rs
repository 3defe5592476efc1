//! The state machine of a run: who works, from which state, and what is recorded. It does no I/O and reads no clock.
//!
//! The *team* is the workers that train together, and a worker's *state* is its weights and optimiser after some step.
//! Each change of the team starts a new *generation*, which begins with a *gathering*: every worker halts and reports
//! the state that it holds. Training then continues from the most advanced state, or else from the checkpoint.
//!
//! A message describes its sender's whole situation and not a change to it, so repeating or losing one does no harm.
//!
//! This file takes the events. `gathering.rs` forms the teams, `admission.rs` decides who may be in one, and
//! `watchdog.rs` finds the members that hold one up.

mod admission;
mod backoff;
mod effect;
mod gathering;
mod watchdog;
mod worker;

use std::{collections::BTreeMap, time::Duration};

use chessprint_proto::{
    PayloadKind,
    v1::{Activity, Introduction, Label, Phase, StepReport, View, WorkerStatus},
};

pub use self::effect::{Effect, MemberChange, ResumePoint};
use self::{
    backoff::Backoff,
    watchdog::ProgressClock,
    worker::{HaltReport, Worker},
};

/// When one team has got stuck this many times in a row, by no member's fault, the run is saved and fails.
const MAX_TIMES_STUCK: u32 = 5;

/// The time since the coordinator began.
pub type Time = Duration;

pub struct MachineConfig {
    pub steps: u64,
    /// Whether the workers may finish before `steps`.
    pub may_stop_early: bool,
    /// In each batch, and so the most workers that a team can have.
    pub shards: usize,
    /// The first generation waits up to `timeout` for this many workers. Only a team of this size uses NCCL.
    pub workers: usize,
    /// A worker that is silent for longer is dismissed. The other waits are multiples of this.
    pub timeout: Duration,
    pub checkpoint_interval: Duration,
}

pub struct StateMachine {
    config: MachineConfig,
    /// What every worker is told.
    pub view: View,
    /// The owner takes these after each call.
    pub effects: Vec<Effect>,
    /// The metrics log holds each step up to this one.
    pub logged_step: u64,
    /// By id, which is their order of arrival.
    workers: BTreeMap<u64, Worker>,
    last_id: u64,
    now: Time,
    /// When the first worker joined.
    first_arrival: Option<Time>,
    has_had_team: bool,
    /// When the last checkpoint was written, or else when the first team started.
    last_save_time: Time,
    /// Whether an upload is being written.
    is_saving: bool,
    is_stopping: bool,
    /// Since the team last made progress or lost a member.
    times_stuck: u32,
    /// The teams that could use NCCL, since one last took a step with it.
    idle_nccl_teams: u32,
    progress: ProgressClock,
    backoff: Backoff,
}

impl StateMachine {
    /// Generations count up from `generation`, which must be far above those of the run's earlier coordinators.
    pub fn new(config: MachineConfig, generation: u64, saved_step: u64, logged_step: u64) -> Self {
        Self {
            view: View { generation, saved: saved_step, shards: config.shards as u32, ..View::default() },
            progress: ProgressClock::new(config.timeout),
            backoff: Backoff::new(config.timeout),
            config,
            effects: Vec::new(),
            logged_step: logged_step.max(saved_step),
            workers: BTreeMap::new(),
            last_id: 0,
            now: Time::ZERO,
            first_arrival: None,
            has_had_team: false,
            last_save_time: Time::ZERO,
            is_saving: false,
            is_stopping: false,
            times_stuck: 0,
            idle_nccl_teams: 0,
        }
    }

    /// Sets the time, and deals with workers that are silent or hung. It must be called several times in each timeout.
    pub fn tick(&mut self, now: Time) {
        // If the coordinator itself was frozen, the silence was not the workers' fault.
        if now.saturating_sub(self.now) > self.config.timeout / 2 {
            self.progress.restart(now);
            for worker in self.workers.values_mut() {
                worker.last_heard = now;
            }
        }
        self.now = now;
        for id in self.ids_where(|worker| now.saturating_sub(worker.last_heard) > self.config.timeout) {
            self.dismiss(id, MemberChange::Silent);
        }
        self.watch_progress();
        self.advance();
    }

    /// Returns the worker's id. Once the run has had a team, a newcomer is a spare until it is admitted.
    pub fn join(&mut self, introduction: Introduction) -> u64 {
        self.last_id += 1;
        self.workers.insert(self.last_id, Worker::new(introduction, self.now));
        self.first_arrival.get_or_insert(self.now);
        if !self.has_had_team {
            self.admit(self.last_id);
        }
        self.advance();
        self.last_id
    }

    /// A worker's stream has ended.
    pub fn disconnect(&mut self, id: u64) {
        let is_leaving = self.workers.get(&id).is_some_and(|worker| worker.is_leaving);
        self.remove(id, if is_leaving { MemberChange::Left } else { MemberChange::Gone });
        self.advance();
    }

    /// A worker has sent its status.
    pub fn heartbeat(&mut self, id: u64, status: WorkerStatus) {
        let is_current = status.generation == self.view.generation;
        let is_in_team = self.is_in_team(id);
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let has_begun_batch = worker.batches_begun != status.batches_begun;
        worker.hear(&status, &self.view, self.now);
        let is_leaving = worker.is_leaving;
        match self.view.phase() {
            Phase::Gathering if is_current && status.activity() == Activity::Halted => {
                worker.halt(HaltReport { state: status.state, records: status.records });
            }
            Phase::Training | Phase::Saving if is_in_team => {
                if is_current && has_begun_batch {
                    self.progress.batch_begun(status.is_fitting, self.now);
                }
                self.team_heartbeat(id, &status, is_leaving);
            }
            // A spare has nothing to hand over.
            Phase::Training if is_leaving => self.dismiss(id, MemberChange::Left),
            _ => {}
        }
        self.advance();
    }

    /// Ends the run once the most advanced state is saved.
    pub fn stop(&mut self) {
        self.is_stopping = true;
        if self.view.phase() == Phase::Training {
            self.start_gathering();
        }
        self.advance();
    }

    /// Like [`stop`](Self::stop), but the run then fails. It does nothing to a run that is already ending.
    pub fn give_up(&mut self, reason: String) {
        if !self.is_stopping && !self.view.has_ended() {
            self.view.reason = reason;
            self.stop();
        }
    }

    /// Another coordinator has taken over the run, and the workers should look for it.
    pub fn abandon(&mut self) {
        if !self.view.has_ended() {
            self.enter(Phase::Stopped);
        }
    }

    /// Does nothing if the run has already ended.
    pub fn fail(&mut self, reason: String) {
        if !self.view.has_ended() {
            self.view.reason = reason;
            self.enter(Phase::Failed);
        }
    }

    /// Refuses a call unless it comes from the generation that is at work.
    pub fn check_generation(&self, generation: u64) -> Result<(), &'static str> {
        let is_at_work = matches!(self.view.phase(), Phase::Training | Phase::Saving);
        if is_at_work && generation == self.view.generation { Ok(()) } else { Err("that generation is over") }
    }

    /// Lets one upload be written. Until [`finish_saving`](Self::finish_saving), no other is, and no team starts.
    pub fn begin_saving(&mut self, label: &Label) -> Result<(), &'static str> {
        self.check_generation(label.generation)?;
        self.log_steps(&label.records);
        if self.is_saving || !self.needs_upload(label) || self.view.has_ended() {
            return Err("the run has no use for that upload");
        }
        self.is_saving = true;
        self.advance();
        Ok(())
    }

    /// The upload has been written.
    pub fn finish_saving(&mut self, kind: PayloadKind, step: u64) {
        self.is_saving = false;
        self.view.saved = step;
        self.last_save_time = self.now;
        self.times_stuck = 0;
        self.progress.checkpoint_saved(self.now);
        if kind == PayloadKind::Model && !self.view.has_ended() {
            self.view.reason.clear();
            self.enter(Phase::Finished);
        } else if self.view.phase() == Phase::Saving {
            self.start_gathering();
        }
        self.advance();
    }

    fn team_heartbeat(&mut self, id: u64, status: &WorkerStatus, is_leaving: bool) {
        let is_current = status.generation == self.view.generation;
        if is_current {
            self.log_steps(&status.records);
        }
        if is_current && status.activity() == Activity::Stuck {
            if !self.suspend_unreachable(id, status) {
                self.retry_stuck_team(id, &status.fault);
            }
        } else if is_leaving && self.view.phase() == Phase::Training {
            self.start_gathering();
        }
    }

    /// Tries again in a new generation. After too many tries it saves the run and fails, or just fails if saving
    /// is what gets stuck.
    fn retry_stuck_team(&mut self, id: u64, fault: &str) {
        self.times_stuck += 1;
        if self.times_stuck >= MAX_TIMES_STUCK {
            if self.view.phase() != Phase::Saving {
                self.is_stopping = true;
                self.view.reason = format!("the workers cannot go on: {fault}");
            } else if self.is_stopping || !self.workers.values().any(Worker::is_staying) {
                self.fail(format!("no checkpoint can be saved: {fault}"));
            } else {
                // The others can take its steps again.
                self.dismiss(id, MemberChange::Suspended(format!("it cannot save its state: {fault}")));
            }
        }
        self.start_gathering();
    }

    /// A checkpoint must be newer than the last and not ahead of the log. The model comes after the final checkpoint.
    fn needs_upload(&self, label: &Label) -> bool {
        match label.cargo() {
            PayloadKind::Checkpoint => self.view.saved < label.step && label.step <= self.logged_step,
            PayloadKind::Model => {
                let may_end = label.step == self.config.steps || self.config.may_stop_early;
                may_end && label.step == self.view.saved
            }
            _ => false,
        }
    }

    fn is_in_team(&self, id: u64) -> bool {
        self.view.team.iter().any(|member| member.id == id)
    }

    /// In their order of arrival.
    fn ids_where(&self, test: impl Fn(&Worker) -> bool) -> Vec<u64> {
        self.workers.iter().filter(|(_, worker)| test(worker)).map(|(&id, _)| id).collect()
    }

    fn remove(&mut self, id: u64, change: MemberChange) -> Option<Worker> {
        let was_in_team = self.is_in_team(id);
        self.end_admission(id, change);
        let worker = self.workers.remove(&id);
        if was_in_team {
            self.times_stuck = 0;
            self.start_gathering();
        }
        worker
    }

    fn dismiss(&mut self, id: u64, change: MemberChange) {
        let is_unresponsive = matches!(change, MemberChange::Silent | MemberChange::Hung);
        if let Some(worker) = self.remove(id, change) {
            self.effects.push(Effect::Dismiss { id, name: worker.introduction.name, is_unresponsive });
        }
    }

    /// Logs the records that continue the log, and ignores the others. A loss that is not finite fails the run.
    fn log_steps(&mut self, records: &[StepReport]) {
        for record in records {
            if record.step != self.logged_step + 1 || record.step > self.config.steps || self.view.has_ended()
            {
                continue;
            }
            if !record.is_finite() {
                let advice = "lower optimiser.learning_rate. The last checkpoint is intact";
                self.fail(format!("the loss is not finite at step {}: {advice}", record.step));
                return;
            }
            self.logged_step = record.step;
            self.times_stuck = 0;
            if self.view.uses_nccl {
                self.idle_nccl_teams = 0;
            }
            self.progress.step_taken(record, self.now);
            self.effects.push(Effect::Append(*record));
        }
    }

    /// Enters a phase, with no team.
    fn enter(&mut self, phase: Phase) {
        self.view.set_phase(phase);
        self.view.team = Vec::new();
        self.view.wants_checkpoint = false;
        self.view.uses_nccl = false;
    }

    /// Does whatever an event has made possible.
    fn advance(&mut self) {
        if self.can_grow_team() {
            self.start_gathering();
        }
        if self.view.phase() == Phase::Gathering {
            self.admit_all_if_nobody_is_left();
            self.end_gathering_if_complete();
        }
        let is_checkpoint_due =
            self.now.saturating_sub(self.last_save_time) >= self.config.checkpoint_interval;
        self.view.wants_checkpoint =
            self.view.phase() == Phase::Training && is_checkpoint_due && !self.is_saving;
    }
}
