//! Who works, from which state, and what is recorded. It does no I/O and reads no clock.
//!
//! Each change of the team starts a generation, which first gathers: every worker halts and says what it
//! holds. Training then goes on from the most advanced state, or else from the checkpoint. A message says
//! how things stand and not what has happened, so repeating or losing one does no harm.

use std::{collections::BTreeMap, time::Duration};

use chessprint_proto::{
    PayloadKind,
    v1::{self, Activity, Introduction, Label, Phase, State, StepReport, View, WorkerStatus},
};

/// One team may get stuck this many times in a row before the run is saved and fails.
const MAX_STUCK: u32 = 5;

/// Since the coordinator began.
pub type Time = Duration;

pub struct Rules {
    pub steps: u64,
    /// The workers may finish before `steps`.
    pub may_stop_early: bool,
    pub shards: usize,
    /// The first generation waits up to `timeout` for this many. Only a team of this size uses NCCL.
    pub workers: usize,
    pub timeout: Duration,
    pub checkpoint_interval: Duration,
}

/// What the machine wants done, in order.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Cut the log back to `step`, from which so many workers go on.
    Begin {
        step: u64,
        workers: usize,
        is_from_checkpoint: bool,
    },
    Append(StepReport),
    /// End a worker's stream.
    Dismiss {
        id: u64,
        name: String,
        was_silent: bool,
    },
}

struct Worker {
    introduction: Introduction,
    heard: Time,
    is_leaving: bool,
    /// What it held when it halted for this gathering.
    halted: Option<(Option<State>, Vec<StepReport>)>,
}

pub struct Machine {
    rules: Rules,
    /// What every worker is told.
    pub view: View,
    pub effects: Vec<Effect>,
    /// The log holds each step up to this one.
    pub logged: u64,
    /// By id, which is their order of arrival.
    workers: BTreeMap<u64, Worker>,
    last_id: u64,
    now: Time,
    /// When the first worker came.
    first_arrival: Option<Time>,
    has_begun: bool,
    saved_at: Time,
    is_saving: bool,
    is_stopping: bool,
    stuck: u32,
}

impl Machine {
    /// Generations count up from `generation`, which no earlier coordinator of the run may have come near.
    pub fn new(rules: Rules, generation: u64, saved: u64, logged: u64) -> Self {
        Self {
            view: View { generation, saved, shards: rules.shards as u32, ..View::default() },
            rules,
            effects: Vec::new(),
            logged: logged.max(saved),
            workers: BTreeMap::new(),
            last_id: 0,
            now: Time::ZERO,
            first_arrival: None,
            has_begun: false,
            saved_at: Time::ZERO,
            is_saving: false,
            is_stopping: false,
            stuck: 0,
        }
    }

    fn has_ended(&self) -> bool {
        self.view.has_ended()
    }

    /// To be called several times in each timeout.
    pub fn tick(&mut self, now: Time) {
        // If the coordinator itself was frozen, the silence was not the workers'.
        if now.saturating_sub(self.now) > self.rules.timeout / 2 {
            self.workers.values_mut().for_each(|worker| worker.heard = now);
        }
        self.now = now;
        let is_silent = |worker: &Worker| now.saturating_sub(worker.heard) > self.rules.timeout;
        let silent: Vec<_> =
            self.workers.iter().filter(|(_, worker)| is_silent(worker)).map(|(&id, _)| id).collect();
        silent.into_iter().for_each(|id| self.dismiss(id, true));
        self.settle();
    }

    /// Returns the worker's id. It is a spare if there is no shard for it, or if it would break up an NCCL team.
    pub fn join(&mut self, introduction: Introduction) -> u64 {
        self.last_id += 1;
        self.workers
            .insert(self.last_id, Worker { introduction, heard: self.now, is_leaving: false, halted: None });
        self.first_arrival.get_or_insert(self.now);
        if self.view.phase() == Phase::Training
            && self.view.team.len() < self.rules.shards
            && !self.view.uses_nccl
            && self.logged < self.rules.steps
        {
            self.regroup();
        }
        self.last_id
    }

    /// Its stream has ended.
    pub fn part(&mut self, id: u64) {
        self.remove(id);
        self.settle();
    }

    pub fn hear(&mut self, id: u64, status: WorkerStatus) {
        let (is_current, is_in_team) = (status.generation == self.view.generation, self.is_in_team(id));
        let Some(worker) = self.workers.get_mut(&id) else { return };
        (worker.heard, worker.is_leaving) = (self.now, worker.is_leaving || status.is_leaving);
        let is_leaving = worker.is_leaving;
        match (self.view.phase(), status.activity()) {
            (Phase::Gathering, Activity::Halted) if is_current => {
                worker.halted = Some((status.state, status.records))
            }
            (Phase::Training | Phase::Saving, activity) if is_in_team => {
                if is_current {
                    self.append(&status.records);
                }
                if is_current && activity == Activity::Stuck {
                    self.stuck += 1;
                    if self.stuck >= MAX_STUCK && self.view.phase() == Phase::Saving {
                        self.fail(format!("no checkpoint can be saved: {}", status.fault));
                    } else if self.stuck >= MAX_STUCK {
                        self.is_stopping = true;
                        self.view.reason = format!("the workers cannot work together: {}", status.fault);
                    }
                    self.regroup();
                } else if is_leaving && self.view.phase() == Phase::Training {
                    self.regroup();
                }
            }
            (Phase::Training, _) if is_leaving => self.dismiss(id, false),
            _ => return,
        }
        self.settle();
    }

    /// Ends the run once the most advanced state is saved.
    pub fn stop(&mut self) {
        self.is_stopping = true;
        if self.view.phase() == Phase::Training {
            self.regroup();
        }
        self.settle();
    }

    /// Another coordinator has the run, and the workers should look for it.
    pub fn abandon(&mut self) {
        if !self.has_ended() {
            self.enter(Phase::Stopped);
        }
    }

    /// The first ending is the run's.
    pub fn fail(&mut self, reason: String) {
        if !self.has_ended() {
            self.view.reason = reason;
            self.enter(Phase::Failed);
        }
    }

    /// Whether a call belongs to the team that is at work.
    pub fn admits(&self, generation: u64) -> Result<(), &'static str> {
        let is_at_work = matches!(self.view.phase(), Phase::Training | Phase::Saving);
        (is_at_work && generation == self.view.generation).then_some(()).ok_or("that generation is over")
    }

    /// Lets one upload be written. Until [`saved`](Self::saved), no other is, and no generation begins.
    pub fn begin_saving(&mut self, label: &Label) -> Result<(), &'static str> {
        self.admits(label.generation)?;
        self.append(&label.records);
        let is_next = match label.cargo() {
            PayloadKind::Checkpoint => self.view.saved < label.step && label.step <= self.logged,
            PayloadKind::Model => {
                (label.step == self.rules.steps || self.rules.may_stop_early) && label.step == self.view.saved
            }
            _ => false,
        };
        if self.is_saving || !is_next || self.has_ended() {
            return Err("the run has no use for that upload");
        }
        self.is_saving = true;
        self.settle();
        Ok(())
    }

    /// The upload is written.
    pub fn saved(&mut self, cargo: PayloadKind, step: u64) {
        (self.is_saving, self.view.saved, self.saved_at, self.stuck) = (false, step, self.now, 0);
        match self.view.phase() {
            _ if cargo == PayloadKind::Model && !self.has_ended() => self.enter(Phase::Finished),
            Phase::Saving => self.regroup(),
            _ => {}
        }
        self.settle();
    }

    fn is_in_team(&self, id: u64) -> bool {
        self.view.team.iter().any(|member| member.id == id)
    }

    fn remove(&mut self, id: u64) -> Option<Worker> {
        if self.is_in_team(id) {
            self.stuck = 0;
            self.regroup();
        }
        self.workers.remove(&id)
    }

    fn dismiss(&mut self, id: u64, was_silent: bool) {
        if let Some(worker) = self.remove(id) {
            self.effects.push(Effect::Dismiss { id, name: worker.introduction.name, was_silent });
        }
    }

    /// Logs those that are next in turn.
    fn append(&mut self, records: &[StepReport]) {
        for record in records {
            if record.step != self.logged + 1 || record.step > self.rules.steps || self.has_ended() {
                continue;
            }
            if !record.is_finite() {
                let advice = "lower optimiser.learning_rate. The last checkpoint is intact";
                return self.fail(format!("the loss is not finite at step {}: {advice}", record.step));
            }
            (self.logged, self.stuck) = (record.step, 0);
            self.effects.push(Effect::Append(*record));
        }
    }

    fn enter(&mut self, phase: Phase) {
        self.view.set_phase(phase);
        (self.view.team, self.view.wants_checkpoint, self.view.uses_nccl) = (Vec::new(), false, false);
    }

    fn regroup(&mut self) {
        if !self.has_ended() {
            self.view.generation += 1;
            self.enter(Phase::Gathering);
            self.workers.values_mut().for_each(|worker| worker.halted = None);
        }
    }

    /// Does whatever has become possible.
    fn settle(&mut self) {
        let is_early = !self.has_begun
            && self.workers.len() < self.rules.workers
            && self.first_arrival.is_none_or(|arrival| self.now - arrival < self.rules.timeout);
        let is_gathered = || self.workers.values().all(|worker| worker.halted.is_some());
        if self.view.phase() == Phase::Gathering
            && !self.is_saving
            && (self.is_stopping || !is_early)
            && is_gathered()
        {
            self.end_gathering();
        }
        let is_due = self.now.saturating_sub(self.saved_at) >= self.rules.checkpoint_interval;
        self.view.wants_checkpoint = self.view.phase() == Phase::Training && is_due && !self.is_saving;
    }

    /// A worker's state, if it is no older than the checkpoint and the log can be brought up to it.
    fn usable(&self, worker: &Worker) -> Option<State> {
        let (state, records) = worker.halted.as_ref()?;
        let reach =
            records.iter().fold(self.logged, |reach, record| reach + u64::from(record.step == reach + 1));
        state.filter(|state| (self.view.saved..=reach.min(self.rules.steps)).contains(&state.step))
    }

    fn end_gathering(&mut self) {
        let held = self
            .workers
            .iter()
            .filter_map(|(&id, worker)| Some((id, self.usable(worker)?, !worker.is_leaving)));
        let best = held.rev().max_by_key(|&(_, state, stays)| (state.step, stays));
        if let Some((id, state, stays)) = best
            && state.step > self.view.saved
            && (self.is_stopping || !stays)
        {
            return self.begin(Phase::Saving, vec![id], Some((id, state)));
        }
        if self.is_stopping {
            return self.enter(if self.view.reason.is_empty() { Phase::Stopped } else { Phase::Failed });
        }
        let (leaving, mut staying): (Vec<u64>, Vec<_>) =
            self.workers.keys().partition(|id| self.workers[id].is_leaving);
        leaving.into_iter().for_each(|id| self.dismiss(id, false));
        let source = best.filter(|&(.., stays)| stays).map(|(id, state, _)| (id, state));
        // Those who hold the state come first, so that the team has one of them.
        staying.sort_by_key(|id| self.usable(&self.workers[id]) != source.map(|(_, state)| state));
        staying.truncate(self.rules.shards);
        if !staying.is_empty() {
            self.begin(Phase::Training, staying, source);
        }
    }

    fn begin(&mut self, phase: Phase, team: Vec<u64>, source: Option<(u64, State)>) {
        let (state, step) =
            (source.map(|(_, state)| state), source.map_or(self.view.saved, |(_, state)| state.step));
        let member = |id: &u64| {
            let worker = &self.workers[id];
            v1::Member {
                id: *id,
                address: worker.introduction.address.clone(),
                has_state: state.is_some() && self.usable(worker) == state,
            }
        };
        let members = team.iter().map(member).collect();
        let uses_nccl = team.len() > 1
            && team.len() == self.rules.workers
            && team.iter().all(|id| self.workers[id].introduction.has_nccl);
        if let Some((_, records)) = source.and_then(|(id, _)| self.workers.get_mut(&id)?.halted.take()) {
            self.append(&records);
        }
        if self.has_ended() {
            return;
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            self.saved_at = self.now;
        }
        self.enter(phase);
        (self.logged, self.view.step, self.view.team, self.view.uses_nccl) = (step, step, members, uses_nccl);
        let workers = if phase == Phase::Training { team.len() } else { 0 };
        self.effects.push(Effect::Begin { step, workers, is_from_checkpoint: source.is_none() });
    }
}
