//! The machine against model workers and a model disk, under seeded schedules of faults.
//!
//! A model's weights are a hash of the steps that it took, in order, so a step that is lost or taken twice shows.

use std::time::Duration;

use chessprint_proto::{
    PayloadKind,
    v1::{Activity, Introduction, Label, Phase, State, StepReport, View, WorkerStatus},
};
use chessprint_store::Seed;
use rand::{Rng, RngCore, seq::IteratorRandom};

use crate::machine::{Effect, Machine, Rules, Time};

const STEPS: u64 = 30;
const SHARDS: usize = 3;
const TICK: Duration = Duration::from_millis(250);

fn weights_after(steps: u64) -> Seed {
    (1..=steps).fold(Seed(0), Seed::at)
}

fn rules(workers: usize) -> Rules {
    Rules {
        may_stop_early: false,
        steps: STEPS,
        shards: SHARDS,
        workers,
        timeout: Duration::from_secs(10),
        checkpoint_interval: Duration::from_secs(3),
    }
}

#[derive(Default)]
struct Worker {
    /// Its coordinator's number and its id there, while it has a stream.
    session: Option<(u64, u64)>,
    view: Option<View>,
    status: WorkerStatus,
    weights: Option<Seed>,
    is_frozen: bool,
}

#[derive(Clone)]
enum Message {
    Status((u64, u64), WorkerStatus),
    View((u64, u64), View),
    Upload(Label, Seed),
}

struct World {
    rng: Box<dyn RngCore>,
    /// The chance of each fault, in thousandths.
    trouble: u32,
    machine: Machine,
    coordinators: u64,
    now: Time,
    workers: Vec<Worker>,
    network: Vec<Message>,
    /// The disk: the steps in the log, each checkpoint's step and weights, the models, and a write under way.
    log: Vec<u64>,
    checkpoints: Vec<(u64, Seed)>,
    models: Vec<Seed>,
    writing: Option<(Label, Seed)>,
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            rng: Box::new(Seed(seed).rng()),
            trouble: 1 + seed as u32 % 20,
            machine: Machine::new(rules(2), 0, 0, 0),
            coordinators: 0,
            now: Time::ZERO,
            workers: (0..1 + seed % 5).map(|_| Worker::default()).collect(),
            network: Vec::new(),
            log: Vec::new(),
            checkpoints: vec![(0, Seed(0))],
            models: Vec::new(),
            writing: None,
        }
    }

    fn strikes(&mut self, weight: u32) -> bool {
        self.rng.random_range(0..1000) < weight * self.trouble
    }

    fn checkpoint(&self) -> (u64, Seed) {
        *self.checkpoints.last().unwrap()
    }

    fn turn(&mut self) {
        self.now += TICK;
        self.machine.tick(self.now);
        self.harm();
        (0..self.workers.len()).for_each(|index| self.act(index));
        self.train();
        for message in std::mem::take(&mut self.network) {
            // Delayed, duplicated, lost or delivered.
            let (is_late, is_doubled, is_lost) = (self.strikes(15), self.strikes(5), self.strikes(5));
            self.network.extend((is_late || is_doubled).then(|| message.clone()));
            if !is_late && !is_lost {
                self.deliver(message);
            }
            self.carry_out();
        }
        if !self.strikes(30)
            && let Some((label, weights)) = self.writing.take()
        {
            assert_eq!(weights, weights_after(label.step));
            assert!(self.log.len() as u64 >= label.step, "a checkpoint is ahead of the log");
            if label.cargo() == PayloadKind::Model {
                self.models.push(weights);
            } else {
                assert!(label.step > self.checkpoint().0, "a step is committed twice");
                self.checkpoints.push((label.step, weights));
            }
            self.machine.saved(label.cargo(), label.step);
        }
        self.carry_out();
    }

    fn harm(&mut self) {
        let index = self.rng.random_range(0..self.workers.len());
        let (is_killed, is_cut_off) = (self.strikes(2), self.strikes(2));
        if let Some((_, id)) = self.workers[index].session.take_if(|_| is_killed || is_cut_off) {
            // A machine that loses power closes no stream.
            if self.rng.random() {
                self.machine.part(id);
            }
        }
        if is_killed {
            self.workers[index] = Worker::default();
        }
        self.workers[index].status.is_leaving |= self.strikes(1);
        self.workers[index].is_frozen =
            self.strikes(2) || self.workers[index].is_frozen && self.rng.random_bool(0.9);
        if self.strikes(1) {
            self.machine.stop();
        }
        self.carry_out();
        if self.strikes(1) || self.machine.view.phase() == Phase::Stopped {
            // The end of the log may not have reached the disk.
            let saved = self.checkpoint().0;
            self.log.truncate(self.rng.random_range(saved as usize..=self.log.len()));
            (self.coordinators, self.now, self.writing) = (self.coordinators + 1, Time::ZERO, None);
            self.machine = Machine::new(rules(2), self.coordinators << 32, saved, self.log.len() as u64);
            self.workers.iter_mut().for_each(|worker| worker.session = None);
        }
    }

    /// One worker connects, follows its view, and sends a heartbeat.
    fn act(&mut self, index: usize) {
        if self.workers[index].is_frozen {
            return;
        }
        if self.workers[index].session.is_none() {
            if self.workers[index].status.is_leaving {
                self.workers[index] = Worker::default();
            }
            self.workers[index].session =
                Some((self.coordinators, self.machine.join(Introduction::default())));
            self.workers[index].view = None;
        }
        let (session, view) = (self.workers[index].session.unwrap(), self.workers[index].view.clone());
        match view {
            Some(view) if view.phase() == Phase::Gathering => {
                let status = &mut self.workers[index].status;
                (status.generation, status.activity) = (view.generation, Activity::Halted.into());
            }
            Some(view) => self.work(index, session.1, &view),
            None => {}
        }
        self.network.push(Message::Status(session, self.workers[index].status.clone()));
        self.network.push(Message::View(session, self.machine.view.clone()));
    }

    fn work(&mut self, index: usize, id: u64, view: &View) {
        let Some(rank) = view.team.iter().position(|member| member.id == id) else { return };
        let first = Some(State { step: view.step, generation: view.generation });
        if self.workers[index].status.state.is_none_or(|state| state.generation != view.generation) {
            if !view.team[rank].has_state {
                let weights = match view.team[0].has_state {
                    true => self
                        .workers
                        .iter()
                        .find(|peer| peer.status.state == first)
                        .and_then(|peer| peer.weights),
                    false => self.machine.admits(view.generation).ok().map(|()| self.checkpoint().1),
                };
                let Some(weights) = weights else { return };
                (self.workers[index].weights, self.workers[index].status.records) =
                    (Some(weights), Vec::new());
            }
            let status = &mut self.workers[index].status;
            (status.state, status.generation, status.activity) =
                (first, view.generation, Activity::Working.into());
        }
        let worker = &mut self.workers[index];
        let (step, weights) = (worker.status.state.unwrap().step, worker.weights.unwrap());
        assert_eq!(weights, weights_after(step));
        worker.status.records.retain(|record| record.step > view.saved);
        let cargo = if view.saved == STEPS { PayloadKind::Model } else { PayloadKind::Checkpoint };
        if rank == 0 && (view.wants_checkpoint || view.phase() == Phase::Saving || step == STEPS) {
            let records = worker.status.records.clone();
            let label =
                Label { cargo: cargo.into(), generation: view.generation, step, records, ..Label::default() };
            self.network.push(Message::Upload(label, weights));
        }
    }

    /// A whole team takes a step, even one that the coordinator has given up on; some may not complete it.
    fn train(&mut self) {
        let at_work = |worker: &&Worker| {
            let view =
                worker.view.as_ref().filter(|view| view.phase() == Phase::Training && !worker.is_frozen);
            view.zip(worker.status.state).is_some_and(|(view, state)| view.generation == state.generation)
        };
        let Some(one) = self.workers.iter().filter(at_work).choose(&mut self.rng) else { return };
        let (state, size) = (one.status.state.unwrap(), one.view.as_ref().unwrap().team.len());
        let team: Vec<_> = (0..self.workers.len())
            .filter(|&at| at_work(&&self.workers[at]) && self.workers[at].status.state == Some(state))
            .collect();
        assert!(team.len() <= size);
        if team.len() < size || state.step == STEPS {
            return;
        }
        for index in team {
            let (is_stuck, worker, step) = (self.strikes(1), &mut self.workers[index], state.step + 1);
            if is_stuck {
                worker.status.set_activity(Activity::Stuck);
                continue;
            }
            (worker.weights, worker.status.state) =
                (worker.weights.map(|weights| weights.at(step)), Some(State { step, ..state }));
            worker.status.records.push(StepReport { step, ..StepReport::default() });
        }
    }

    fn deliver(&mut self, message: Message) {
        match message {
            Message::Status((coordinator, id), status) if coordinator == self.coordinators => {
                self.machine.hear(id, status)
            }
            Message::Status(..) => {}
            Message::View(session, view) => {
                // One stream keeps its order, so a worker never goes back to an earlier view.
                let order = |view: &View| (view.generation, view.phase, view.saved);
                let worker = self
                    .workers
                    .iter_mut()
                    .find(|worker| worker.session == Some(session) && !worker.is_frozen);
                if let Some(worker) = worker
                    .filter(|worker| worker.view.as_ref().is_none_or(|seen| order(seen) <= order(&view)))
                {
                    worker.view = Some(view);
                }
            }
            Message::Upload(label, weights) => {
                let is_late = label.generation != self.machine.view.generation;
                if self.machine.begin_saving(&label).is_ok() {
                    assert!(!is_late && self.writing.replace((label, weights)).is_none());
                }
            }
        }
    }

    fn carry_out(&mut self) {
        for effect in std::mem::take(&mut self.machine.effects) {
            match effect {
                Effect::Begin { step, .. } => {
                    assert!(
                        self.checkpoint().0 <= step
                            && step <= self.log.len() as u64
                            && self.writing.is_none()
                    );
                    self.log.truncate(step as usize);
                }
                Effect::Append(record) => {
                    assert_eq!(record.step, self.log.len() as u64 + 1, "a step is lost or repeated");
                    self.log.push(record.step);
                }
                Effect::Dismiss { id, .. } => {
                    let session = Some((self.coordinators, id));
                    self.workers
                        .iter_mut()
                        .filter(|worker| worker.session == session)
                        .for_each(|worker| worker.session = None);
                }
            }
        }
    }
}

#[test]
fn no_schedule_of_faults_loses_repeats_or_recommits_a_step() {
    let mut restarts = 0;
    for seed in 0..5000 {
        let mut world = World::new(seed);
        for turn in 0..2000 {
            if turn == 600 {
                world.trouble = 0;
            }
            if world.models.is_empty() {
                world.turn();
            }
        }
        assert_eq!(world.machine.view.phase(), Phase::Finished, "seed {seed}: {:?}", world.machine.view);
        assert_eq!(
            (world.log, world.models),
            ((1..=STEPS).collect(), vec![weights_after(STEPS)]),
            "seed {seed}"
        );
        restarts += world.coordinators;
    }
    assert!(restarts > 5000);
}

/// A machine whose one worker has taken three steps.
fn at_work() -> (Machine, u64, WorkerStatus) {
    let mut machine = Machine::new(rules(1), 0, 0, 0);
    let id = machine.join(Introduction::default());
    machine.hear(id, WorkerStatus { activity: Activity::Halted.into(), ..WorkerStatus::default() });
    let records = (1..=3).map(|step| StepReport { step, ..StepReport::default() }).collect();
    let status =
        WorkerStatus { state: Some(State { step: 3, generation: 0 }), records, ..WorkerStatus::default() };
    machine.hear(id, status.clone());
    assert_eq!((machine.view.phase(), machine.logged), (Phase::Training, 3));
    (machine, id, status)
}

#[test]
fn silence_is_death_and_a_slow_step_is_not() {
    let (mut machine, id, status) = at_work();
    for second in 1..=100 {
        machine.tick(Duration::from_secs(second));
        machine.hear(id, status.clone());
    }
    // Nor is the coordinator's own long sleep.
    (1000..=1010).for_each(|second| machine.tick(Duration::from_secs(second)));
    assert_eq!((machine.view.phase(), machine.view.generation), (Phase::Training, 0));
    machine.tick(Duration::from_secs(1011));
    assert!(matches!(machine.effects.last(), Some(Effect::Dismiss { was_silent: true, .. })));
    assert!(machine.admits(0).is_err());
}

#[test]
fn a_newcomer_goes_on_from_its_peer_and_not_from_the_checkpoint() {
    let (mut machine, id, status) = at_work();
    let newcomer = machine.join(Introduction::default());
    let halted = WorkerStatus { generation: 1, activity: Activity::Halted.into(), ..WorkerStatus::default() };
    machine.hear(newcomer, halted.clone());
    machine.hear(id, WorkerStatus { state: status.state, ..halted });
    let team: Vec<_> = machine.view.team.iter().map(|member| (member.id, member.has_state)).collect();
    assert_eq!((machine.view.step, team), (3, vec![(id, true), (newcomer, false)]));
}

#[test]
fn a_team_that_stays_stuck_is_saved_before_the_run_fails() {
    let (mut machine, id, status) = at_work();
    while machine.view.phase() == Phase::Training {
        for activity in [Activity::Stuck, Activity::Halted] {
            machine.hear(
                id,
                WorkerStatus {
                    generation: machine.view.generation,
                    activity: activity.into(),
                    ..status.clone()
                },
            );
        }
    }
    machine
        .begin_saving(&Label { generation: machine.view.generation, step: 3, ..Label::default() })
        .unwrap();
    machine.saved(PayloadKind::Checkpoint, 3);
    machine.part(id);
    assert_eq!((machine.view.phase(), machine.view.saved), (Phase::Failed, 3));
}

#[test]
fn only_a_full_team_uses_nccl_and_newcomers_leave_it_alone() {
    let (mut machine, gpu) =
        (Machine::new(rules(2), 0, 0, 0), Introduction { has_nccl: true, ..Introduction::default() });
    let halt = |machine: &mut Machine, ids: &[u64]| {
        let status = WorkerStatus {
            generation: machine.view.generation,
            activity: Activity::Halted.into(),
            ..WorkerStatus::default()
        };
        ids.iter().for_each(|&id| machine.hear(id, status.clone()));
        (machine.view.team.len(), machine.view.uses_nccl)
    };
    let ids = [machine.join(gpu.clone()), machine.join(gpu.clone())];
    assert_eq!(halt(&mut machine, &ids), (2, true));
    let spare = machine.join(gpu);
    assert_eq!(machine.view.phase(), Phase::Training);
    ids.into_iter().for_each(|id| machine.part(id));
    assert_eq!(halt(&mut machine, &[spare]), (1, false));
}

#[test]
fn the_last_worker_saves_before_it_leaves() {
    let (mut machine, id, status) = at_work();
    machine.hear(id, WorkerStatus { is_leaving: true, ..status.clone() });
    let halted =
        |generation| WorkerStatus { generation, activity: Activity::Halted.into(), ..status.clone() };
    machine.hear(id, halted(1));
    assert_eq!(machine.view.phase(), Phase::Saving);
    machine.begin_saving(&Label { generation: 1, step: 3, ..Label::default() }).unwrap();
    machine.saved(PayloadKind::Checkpoint, 3);
    machine.hear(id, halted(2));
    assert!(matches!(machine.effects.last(), Some(Effect::Dismiss { was_silent: false, .. })));
}
