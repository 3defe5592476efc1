//! A gathering, and the team that it ends in.

use chessprint_proto::v1::{self, Phase, State};

use super::{Effect, MemberChange, ResumePoint, StateMachine, watchdog::TeamShape, worker::Worker};

/// After this many NCCL teams in a row that took no step, the run goes on with gRPC.
const MAX_IDLE_NCCL_TEAMS: u32 = 3;

/// A worker whose state the run can continue from.
#[derive(Clone, Copy)]
struct StateHolder {
    id: u64,
    state: State,
    is_staying: bool,
}

impl StateMachine {
    /// Starts a new generation, and admits the spares that are ready. It does nothing if the run has ended.
    pub(super) fn start_gathering(&mut self) {
        if self.view.has_ended() {
            return;
        }
        self.view.generation += 1;
        self.enter(Phase::Gathering);
        for worker in self.workers.values_mut() {
            worker.halt_report = None;
            worker.halt_asked_at.get_or_insert(self.now);
        }
        if !self.is_stopping {
            for id in self.ids_where(|worker| self.is_ready(worker)) {
                self.admit(id);
            }
        }
    }

    /// Once every worker that is awaited has halted: saves a state that would otherwise be lost, or else stops, or else
    /// trains.
    pub(super) fn end_gathering_if_complete(&mut self) {
        let have_all_halted =
            self.workers.values().all(|worker| !worker.is_awaited || worker.halt_report.is_some());
        if self.is_saving || !have_all_halted || (self.is_waiting_for_first_team() && !self.is_stopping) {
            return;
        }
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
            Some(StateHolder { id, state: self.usable_state(worker)?, is_staying: worker.is_staying() })
        });
        // Reversed, since `max_by_key` returns the last of equals.
        holders.rev().max_by_key(|holder| (holder.state.step, holder.is_staying))
    }

    /// Dismisses the workers that are leaving, and makes a team of those that are admitted, if there are any.
    fn start_training(&mut self, source: Option<StateHolder>) {
        for id in self.ids_where(|worker| worker.is_leaving) {
            self.dismiss(id, MemberChange::Left);
        }
        for worker in self.workers.values_mut() {
            worker.is_awaited = worker.is_staying();
        }
        let state = source.map(|source| source.state);
        let mut team = self.ids_where(Worker::is_staying);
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
        let uses_nccl = self.can_use_nccl(team) && self.try_nccl_again();
        if let Some(source) = source
            && let Some(worker) = self.workers.get_mut(&source.id)
            && let Some(report) = worker.halt_report.take()
        {
            worker.is_awaited = true;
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
        self.progress.team_started(TeamShape { workers: team.len(), uses_nccl }, self.now);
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

    /// Counts one more NCCL team, and says whether it is still worth trying.
    fn try_nccl_again(&mut self) -> bool {
        if self.idle_nccl_teams == MAX_IDLE_NCCL_TEAMS {
            self.effects.push(Effect::AnnounceNcclFailure);
        }
        self.idle_nccl_teams = self.idle_nccl_teams.saturating_add(1);
        self.idle_nccl_teams <= MAX_IDLE_NCCL_TEAMS
    }

    fn can_use_nccl(&self, team: &[u64]) -> bool {
        team.len() > 1
            && team.len() == self.config.workers
            && team.iter().all(|id| self.workers[id].introduction.has_nccl)
    }
}
