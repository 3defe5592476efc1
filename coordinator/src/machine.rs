//! The state machine of a run: who works, from which state, and what is recorded. It does no I/O and reads no clock.
//!
//! The *team* is the workers that train together, and a worker's *state* is its weights and optimiser after some step.
//! Each change of the team starts a new *generation*, which begins with a *gathering*: every worker halts and reports
//! the state that it holds. Training then continues from the most advanced state, or else from the checkpoint.
//!
//! A message describes its sender's whole situation and not a change to it, so repeating or losing one does no harm.

use std::{collections::BTreeMap, time::Duration};

use chessprint_proto::{
    PayloadKind,
    v1::{self, Activity, Introduction, Label, Phase, State, StepReport, View, WorkerStatus},
};

/// When one team has got stuck this many times in a row, the run is saved and fails.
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
    /// A worker that is silent for longer is dismissed.
    pub timeout: Duration,
    pub checkpoint_interval: Duration,
}

/// What the machine asks its owner to do, in order.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Cut the metrics log back to the step from which a team continues.
    Resume(ResumePoint),
    /// Add a step to the metrics log.
    Append(StepReport),
    /// End a worker's stream.
    Dismiss { id: u64, name: String, was_silent: bool },
}

/// Where a new team starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResumePoint {
    /// The last step that has been taken.
    pub step: u64,
    /// How many workers train from there. It is 0 if the team only saves a checkpoint.
    pub workers: usize,
    /// Otherwise the state comes from a worker.
    pub is_from_checkpoint: bool,
}

struct Worker {
    introduction: Introduction,
    last_heard: Time,
    is_leaving: bool,
    /// `None` until it has halted for the current gathering.
    halt_report: Option<HaltReport>,
}

/// What a worker held when it halted.
struct HaltReport {
    state: Option<State>,
    /// Its steps since the last checkpoint.
    records: Vec<StepReport>,
}

/// A worker whose state the run can continue from.
#[derive(Clone, Copy)]
struct StateHolder {
    id: u64,
    state: State,
    is_staying: bool,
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
}

/// The events.
impl StateMachine {
    /// Generations count up from `generation`, which must be far above those of the run's earlier coordinators.
    pub fn new(config: MachineConfig, generation: u64, saved_step: u64, logged_step: u64) -> Self {
        Self {
            view: View { generation, saved: saved_step, shards: config.shards as u32, ..View::default() },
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
        }
    }

    /// Sets the time, and dismisses silent workers. It must be called several times in each timeout.
    pub fn tick(&mut self, now: Time) {
        // If the coordinator itself was frozen, the silence was not the workers' fault.
        if now.saturating_sub(self.now) > self.config.timeout / 2 {
            for worker in self.workers.values_mut() {
                worker.last_heard = now;
            }
        }
        self.now = now;
        for id in self.ids_where(|worker| now.saturating_sub(worker.last_heard) > self.config.timeout) {
            self.dismiss(id, true);
        }
        self.advance();
    }

    /// Returns the worker's id. It is a spare if there is no shard for it, or if it would break up an NCCL team.
    pub fn join(&mut self, introduction: Introduction) -> u64 {
        self.last_id += 1;
        let worker = Worker { introduction, last_heard: self.now, is_leaving: false, halt_report: None };
        self.workers.insert(self.last_id, worker);
        self.first_arrival.get_or_insert(self.now);
        if self.view.phase() == Phase::Training
            && self.view.team.len() < self.config.shards
            && !self.view.uses_nccl
            && self.logged_step < self.config.steps
        {
            self.start_gathering();
        }
        self.last_id
    }

    /// A worker's stream has ended.
    pub fn disconnect(&mut self, id: u64) {
        self.remove(id);
        self.advance();
    }

    /// A worker has sent its status.
    pub fn heartbeat(&mut self, id: u64, status: WorkerStatus) {
        let is_current = status.generation == self.view.generation;
        let is_in_team = self.is_in_team(id);
        let Some(worker) = self.workers.get_mut(&id) else { return };
        worker.last_heard = self.now;
        worker.is_leaving |= status.is_leaving;
        let is_leaving = worker.is_leaving;
        match self.view.phase() {
            Phase::Gathering if is_current && status.activity() == Activity::Halted => {
                worker.halt_report = Some(HaltReport { state: status.state, records: status.records });
            }
            Phase::Training | Phase::Saving if is_in_team => self.team_heartbeat(&status, is_leaving),
            // A spare has nothing to hand over.
            Phase::Training if is_leaving => self.dismiss(id, false),
            _ => return,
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
        if kind == PayloadKind::Model && !self.view.has_ended() {
            self.enter(Phase::Finished);
        } else if self.view.phase() == Phase::Saving {
            self.start_gathering();
        }
        self.advance();
    }
}

/// The transitions.
impl StateMachine {
    fn team_heartbeat(&mut self, status: &WorkerStatus, is_leaving: bool) {
        let is_current = status.generation == self.view.generation;
        if is_current {
            self.log_steps(&status.records);
        }
        if is_current && status.activity() == Activity::Stuck {
            self.retry_stuck_team(&status.fault);
        } else if is_leaving && self.view.phase() == Phase::Training {
            self.start_gathering();
        }
    }

    /// Tries again in a new generation. After too many tries it saves the run and fails, or just fails if saving
    /// is what gets stuck.
    fn retry_stuck_team(&mut self, fault: &str) {
        self.times_stuck += 1;
        if self.times_stuck >= MAX_TIMES_STUCK {
            if self.view.phase() == Phase::Saving {
                self.fail(format!("no checkpoint can be saved: {fault}"));
            } else {
                self.is_stopping = true;
                self.view.reason = format!("the workers cannot work together: {fault}");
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

    fn remove(&mut self, id: u64) -> Option<Worker> {
        if self.is_in_team(id) {
            self.times_stuck = 0;
            self.start_gathering();
        }
        self.workers.remove(&id)
    }

    fn dismiss(&mut self, id: u64, was_silent: bool) {
        if let Some(worker) = self.remove(id) {
            self.effects.push(Effect::Dismiss { id, name: worker.introduction.name, was_silent });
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

    /// Starts a new generation, unless the run has ended.
    fn start_gathering(&mut self) {
        if self.view.has_ended() {
            return;
        }
        self.view.generation += 1;
        self.enter(Phase::Gathering);
        for worker in self.workers.values_mut() {
            worker.halt_report = None;
        }
    }

    /// Does whatever an event has made possible.
    fn advance(&mut self) {
        if self.can_end_gathering() {
            self.end_gathering();
        }
        let is_checkpoint_due =
            self.now.saturating_sub(self.last_save_time) >= self.config.checkpoint_interval;
        self.view.wants_checkpoint =
            self.view.phase() == Phase::Training && is_checkpoint_due && !self.is_saving;
    }

    fn can_end_gathering(&self) -> bool {
        self.view.phase() == Phase::Gathering
            && !self.is_saving
            && (self.is_stopping || !self.is_waiting_for_first_team())
            && self.workers.values().all(|worker| worker.halt_report.is_some())
    }

    fn is_waiting_for_first_team(&self) -> bool {
        !self.has_had_team
            && self.workers.len() < self.config.workers
            && self.first_arrival.is_none_or(|arrival| self.now - arrival < self.config.timeout)
    }

    /// A halted worker's state, if it is no older than the checkpoint and the log can be brought up to it.
    fn usable_state(&self, worker: &Worker) -> Option<State> {
        let report = worker.halt_report.as_ref()?;
        let mut loggable_step = self.logged_step;
        for record in &report.records {
            if record.step == loggable_step + 1 {
                loggable_step += 1;
            }
        }
        let usable_steps = self.view.saved..=loggable_step.min(self.config.steps);
        report.state.filter(|state| usable_steps.contains(&state.step))
    }

    /// The worker with the most advanced state. A tie goes to one that stays, and then to the first to arrive.
    fn best_state_holder(&self) -> Option<StateHolder> {
        let holders = self.workers.iter().filter_map(|(&id, worker)| {
            Some(StateHolder { id, state: self.usable_state(worker)?, is_staying: !worker.is_leaving })
        });
        // Reversed, since `max_by_key` returns the last of equals.
        holders.rev().max_by_key(|holder| (holder.state.step, holder.is_staying))
    }

    /// Every worker has halted. Saves a state that would otherwise be lost, or else stops, or else trains.
    fn end_gathering(&mut self) {
        let best = self.best_state_holder();
        if let Some(holder) = best
            && holder.state.step > self.view.saved
            && (self.is_stopping || !holder.is_staying)
        {
            self.start_team(Phase::Saving, &[holder.id], Some(holder));
        } else if self.is_stopping {
            self.enter(if self.view.reason.is_empty() { Phase::Stopped } else { Phase::Failed });
        } else {
            self.start_training(best.filter(|holder| holder.is_staying));
        }
    }

    /// Dismisses the workers that are leaving, and makes a team of the others, if there are any.
    fn start_training(&mut self, source: Option<StateHolder>) {
        for id in self.ids_where(|worker| worker.is_leaving) {
            self.dismiss(id, false);
        }
        let state = source.map(|source| source.state);
        let mut team: Vec<u64> = self.workers.keys().copied().collect();
        // Those who hold the state come first, so that the team has one of them.
        team.sort_by_key(|id| self.usable_state(&self.workers[id]) != state);
        team.truncate(self.config.shards);
        if !team.is_empty() {
            self.start_team(Phase::Training, &team, source);
        }
    }

    /// Sets `team` to work from the state of `source`, or else from the checkpoint.
    fn start_team(&mut self, phase: Phase, team: &[u64], source: Option<StateHolder>) {
        let state = source.map(|source| source.state);
        let step = state.map_or(self.view.saved, |state| state.step);
        let members = team.iter().map(|&id| self.member(id, state)).collect();
        let uses_nccl = self.can_use_nccl(team);
        if let Some(source) = source
            && let Some(worker) = self.workers.get_mut(&source.id)
            && let Some(report) = worker.halt_report.take()
        {
            self.log_steps(&report.records);
        }
        // Those records may have failed the run.
        if self.view.has_ended() {
            return;
        }
        if !self.has_had_team {
            self.has_had_team = true;
            self.last_save_time = self.now;
        }
        self.enter(phase);
        self.logged_step = step;
        self.view.step = step;
        self.view.team = members;
        self.view.uses_nccl = uses_nccl;
        let workers = if phase == Phase::Training { team.len() } else { 0 };
        self.effects.push(Effect::Resume(ResumePoint {
            step,
            workers,
            is_from_checkpoint: source.is_none(),
        }));
    }

    /// A worker as a member of a team that starts from `state`.
    fn member(&self, id: u64, state: Option<State>) -> v1::Member {
        let worker = &self.workers[&id];
        let has_state = state.is_some() && self.usable_state(worker) == state;
        v1::Member { id, address: worker.introduction.address.clone(), has_state }
    }

    fn can_use_nccl(&self, team: &[u64]) -> bool {
        team.len() > 1
            && team.len() == self.config.workers
            && team.iter().all(|id| self.workers[id].introduction.has_nccl)
    }
}
