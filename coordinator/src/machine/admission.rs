//! Who may be in a team.
//!
//! The first team takes whoever is there. After that a newcomer stays a spare until it has shown that it and the
//! members can call each other, and has outlived its host's back-off. A member that the others cannot work with is
//! *suspended*: it becomes such a spare again.

use std::time::Duration;

use chessprint_proto::v1::{Phase, WorkerStatus};

use super::{
    Effect, MemberChange, StateMachine,
    backoff::LostWorker,
    worker::{Admission, Worker},
};

impl StateMachine {
    pub(super) fn admit(&mut self, id: u64) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        worker.admission = Some(Admission { time: self.now, generation: self.view.generation });
        worker.is_awaited = true;
        if worker.halt_report.is_none() {
            worker.halt_asked_at = Some(self.now);
        }
        let name = worker.introduction.name.clone();
        self.effects.push(Effect::Announce { name, change: MemberChange::Admitted });
    }

    /// Does nothing to a worker that is not admitted.
    pub(super) fn end_admission(&mut self, id: u64, change: MemberChange) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let Some(admission) = worker.admission.take() else { return };
        if self.view.has_ended() {
            return;
        }
        worker.waiting_since = self.now;
        worker.has_passed_check = false;
        if change != MemberChange::Left {
            let has_served_long = self.progress.has_gone_far_since(admission.time);
            let hang =
                if change == MemberChange::Hung { self.progress.pause(self.now) } else { Duration::ZERO };
            let lost = LostWorker { host: worker.host(), admission, has_served_long, hang };
            self.backoff.strike(lost, self.view.generation, self.now);
        }
        self.effects.push(Effect::Announce { name: worker.introduction.name.clone(), change });
    }

    /// Whether a spare is to be admitted at the next gathering.
    pub(super) fn is_ready(&self, worker: &Worker) -> bool {
        worker.admission.is_none()
            && !worker.is_leaving
            && (worker.has_passed_check || !worker.introduction.checks_team)
            && self.now.saturating_sub(worker.waiting_since) >= self.backoff.wait(worker.host(), self.now)
    }

    pub(super) fn has_ready_spare(&self) -> bool {
        self.workers.values().any(|worker| self.is_ready(worker))
    }

    /// A team takes a step before it makes room, so that newcomers who keep coming cannot hold the run still.
    pub(super) fn can_grow_team(&self) -> bool {
        self.view.phase() == Phase::Training
            && self.view.team.len() < self.config.shards
            && !self.view.uses_nccl
            && self.logged_step < self.config.steps
            && self.progress.is_taking_steps()
            && self.has_ready_spare()
    }

    /// There is then no team to check, and none to disturb.
    pub(super) fn admit_all_if_nobody_is_left(&mut self) {
        if !self.is_stopping && !self.workers.values().any(Worker::is_staying) {
            for id in self.ids_where(|worker| !worker.is_leaving) {
                self.admit(id);
            }
        }
    }

    /// Suspends the members that `reporter` could not call. It is the reporter that is suspended if they are several
    /// and most of its peers, or if it could not get its first state from one. Returns false if it names none.
    pub(super) fn suspend_unreachable(&mut self, reporter: u64, status: &WorkerStatus) -> bool {
        let peers = self.view.team.iter().map(|member| member.id).filter(|&id| id != reporter);
        let unreachable: Vec<_> = peers.clone().filter(|id| status.unreachable.contains(id)).collect();
        if unreachable.is_empty() {
            return false;
        }
        let are_most = unreachable.len() > 1 && 2 * unreachable.len() > peers.count();
        let has_state = |id| self.view.team.iter().any(|member| member.id == id && member.has_state);
        let has_started = status.state.is_some_and(|state| state.generation == self.view.generation);
        let is_left_without_state =
            !has_started && !has_state(reporter) && unreachable.iter().any(|&id| has_state(id));
        if are_most || is_left_without_state {
            self.end_admission(reporter, MemberChange::Suspended(format!("it cannot call {}", status.fault)));
        } else {
            for id in unreachable {
                self.end_admission(
                    id,
                    MemberChange::Suspended(format!("a member cannot call {}", status.fault)),
                );
            }
        }
        self.start_gathering();
        true
    }
}
