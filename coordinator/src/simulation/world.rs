//! The state machine against simulated workers, a network and a disk, under seeded schedules of faults.
//!
//! A worker's weights are a hash of the steps that it took, in order, so a step that is lost or taken twice shows.
//! A schedule follows from the order of the random draws: adding, moving or skipping one changes every schedule.

use std::{mem, time::Duration};

use chessprint_proto::{
    PayloadKind,
    v1::{Activity, Introduction, Label, Phase, State, StepReport, TeamCheck, View, WorkerStatus},
};
use chessprint_store::Seed;
use rand::{Rng, RngCore, seq::IteratorRandom};

use crate::machine::{Effect, MachineConfig, ResumePoint, StateMachine, Time};

const STEPS: u64 = 30;
const SHARDS: usize = 3;
const EXPECTED_WORKERS: usize = 2;
/// The simulated time of one round.
const ROUND: Duration = Duration::from_millis(250);

const SCHEDULES: u64 = 5000;
/// Faults stop after this many rounds...
const FAULTY_ROUNDS: u32 = 600;
/// ...and the run must have finished after this many.
const MAX_ROUNDS: u32 = 40_000;
/// The address of the one ingest service.
const INGEST: &str = "ingest";
/// The index of the worker that has the world's defect. The first never has one.
const DEFECTIVE: usize = 1;
/// A worker that keeps dying lives for this many rounds.
const SHORT_LIFE: u32 = 3;

/// The probability that a frozen worker is still frozen a round later.
const STAYS_FROZEN: f64 = 0.9;

/// For a run that expects so many workers.
pub fn config(workers: usize) -> MachineConfig {
    MachineConfig {
        may_stop_early: false,
        steps: STEPS,
        shards: SHARDS,
        workers,
        timeout: Duration::from_secs(10),
        checkpoint_interval: Duration::from_secs(3),
    }
}

fn new_machine(last_step: u64, generation: u64, saved_step: u64, logged_step: u64) -> StateMachine {
    let config = MachineConfig { may_stop_early: last_step < STEPS, ..config(EXPECTED_WORKERS) };
    let mut machine = StateMachine::new(config, generation, saved_step, logged_step);
    machine.view.ingest = vec![INGEST.into()];
    machine
}

fn weights_after(steps: u64) -> Seed {
    (1..=steps).fold(Seed(0), Seed::at)
}

#[derive(Clone, Copy)]
enum Fault {
    WorkerKilled,
    WorkerCutOff,
    WorkerLeaves,
    WorkerFreezes,
    WorkerStuck,
    StopRequested,
    CoordinatorKilled,
    MessageDelayed,
    MessageDuplicated,
    MessageLost,
    DiskSlow,
}

impl Fault {
    /// Its probability at each opportunity, in thousandths, at a fault level of 1.
    fn rate(self) -> u32 {
        match self {
            Self::WorkerLeaves | Self::WorkerStuck | Self::StopRequested | Self::CoordinatorKilled => 1,
            Self::WorkerKilled | Self::WorkerCutOff | Self::WorkerFreezes => 2,
            Self::MessageDuplicated | Self::MessageLost => 5,
            Self::MessageDelayed => 15,
            Self::DiskSlow => 30,
        }
    }
}

/// What is wrong with one worker for the whole run, even after the other faults have stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Defect {
    None,
    /// Its peers cannot call it.
    Unreachable,
    /// It cannot call the ingest service.
    Starved,
    /// It computes no more once it is in a team, though its heartbeats go on.
    Hangs,
    /// It dies soon after each start.
    KeepsDying,
}

const DEFECTS: [Defect; 7] = {
    use Defect::{Hangs, KeepsDying, None, Starved, Unreachable};
    [None, None, None, Unreachable, Starved, Hangs, KeepsDying]
};

/// One stream between a worker and a coordinator.
#[derive(Clone, Copy, PartialEq)]
struct Session {
    /// How many coordinators came before that one.
    coordinator: u64,
    worker_id: u64,
}

#[derive(Default)]
struct Worker {
    session: Option<Session>,
    /// The latest that it has received.
    view: Option<View>,
    status: WorkerStatus,
    weights: Option<Seed>,
    is_frozen: bool,
    has_hung: bool,
    /// In rounds.
    age: u32,
}

impl Worker {
    /// Whether it believes that it is in a team that is training.
    fn is_training(&self) -> bool {
        let Some(view) = &self.view else { return false };
        let Some(state) = self.status.state else { return false };
        let is_able = !self.is_frozen && !self.has_hung && self.status.ingest_faults.is_empty();
        is_able && view.phase() == Phase::Training && view.generation == state.generation
    }

    fn take_step(&mut self, state: State) {
        let step = state.step + 1;
        self.weights = self.weights.map(|weights| weights.at(step));
        self.status.state = Some(State { step, ..state });
        self.status.records.push(StepReport { step, ..StepReport::default() });
    }
}

#[derive(Clone)]
enum Message {
    Status(Session, WorkerStatus),
    View(Session, View),
    Upload(Upload),
}

#[derive(Clone)]
struct Upload {
    label: Label,
    weights: Seed,
}

#[derive(Clone, Copy)]
struct Checkpoint {
    step: u64,
    weights: Seed,
}

struct Disk {
    /// The steps in the metrics log.
    log: Vec<u64>,
    /// The newest.
    checkpoint: Checkpoint,
    /// The weights of each final model that was written.
    models: Vec<Seed>,
    /// A write that is under way.
    writing: Option<Upload>,
}

struct World {
    rng: Box<dyn RngCore>,
    /// Multiplies the rate of every fault.
    fault_level: u32,
    defect: Defect,
    /// Before [`STEPS`] if the run stops early.
    last_step: u64,
    machine: StateMachine,
    /// Of the coordinator.
    restarts: u64,
    now: Time,
    workers: Vec<Worker>,
    /// The messages that are on their way.
    network: Vec<Message>,
    disk: Disk,
}

impl World {
    /// One with 1 to 5 workers, a fault level from 1 to 20, and perhaps a defect. A third of them stop early.
    fn new(seed: u64) -> Self {
        let checkpoint = Checkpoint { step: 0, weights: weights_after(0) };
        let last_step = if seed.is_multiple_of(3) { 1 + seed % (STEPS - 1) } else { STEPS };
        Self {
            defect: DEFECTS[seed as usize % DEFECTS.len()],
            last_step,
            rng: Box::new(Seed(seed).rng()),
            fault_level: 1 + seed as u32 % 20,
            machine: new_machine(last_step, 0, 0, 0),
            restarts: 0,
            now: Time::ZERO,
            workers: (0..1 + seed % 5).map(|_| Worker::default()).collect(),
            network: Vec::new(),
            disk: Disk { log: Vec::new(), checkpoint, models: Vec::new(), writing: None },
        }
    }

    fn happens(&mut self, fault: Fault) -> bool {
        self.rng.random_range(0..1000) < fault.rate() * self.fault_level
    }

    fn has(&self, index: usize, defect: Defect) -> bool {
        index == DEFECTIVE && self.defect == defect
    }

    /// The id of the member that its peers cannot call, if the view's team has one.
    fn unreachable_member(&self, view: &View) -> Option<u64> {
        let id = self.workers.get(DEFECTIVE)?.session?.worker_id;
        (self.defect == Defect::Unreachable && view.team.iter().any(|member| member.id == id)).then_some(id)
    }

    fn run_round(&mut self) {
        self.now += ROUND;
        self.machine.tick(self.now);
        self.inject_worker_faults();
        self.inject_coordinator_faults();
        for index in 0..self.workers.len() {
            self.run_worker(index);
        }
        self.train();
        self.run_network();
        if !self.happens(Fault::DiskSlow) {
            self.complete_write();
        }
        self.carry_out_effects();
    }

    /// Picks one worker, and may kill it, cut it off, ask it to leave, or freeze it.
    fn inject_worker_faults(&mut self) {
        let index = self.rng.random_range(0..self.workers.len());
        let is_killed = self.happens(Fault::WorkerKilled);
        let is_cut_off = self.happens(Fault::WorkerCutOff);
        if (is_killed || is_cut_off)
            && let Some(session) = self.workers[index].session.take()
        {
            // A machine that loses power closes no stream.
            let closes_stream: bool = self.rng.random();
            if closes_stream {
                self.machine.disconnect(session.worker_id);
            }
        }
        if is_killed {
            self.workers[index] = Worker::default();
        }
        if self.happens(Fault::WorkerLeaves) {
            self.workers[index].status.is_leaving = true;
        }
        if self.happens(Fault::WorkerFreezes) {
            self.workers[index].is_frozen = true;
        } else if self.workers[index].is_frozen {
            self.workers[index].is_frozen = self.rng.random_bool(STAYS_FROZEN);
        }
    }

    fn inject_coordinator_faults(&mut self) {
        if self.happens(Fault::StopRequested) {
            self.machine.stop();
        }
        self.carry_out_effects();
        if self.happens(Fault::CoordinatorKilled) || self.machine.view.phase() == Phase::Stopped {
            self.restart_coordinator();
        }
    }

    fn restart_coordinator(&mut self) {
        // The end of the log may not have reached the disk.
        let saved_step = self.disk.checkpoint.step;
        let logged_steps = self.rng.random_range(saved_step as usize..=self.disk.log.len());
        self.disk.log.truncate(logged_steps);
        self.disk.writing = None;
        self.restarts += 1;
        self.now = Time::ZERO;
        let generation = self.restarts << 32;
        self.machine = new_machine(self.last_step, generation, saved_step, logged_steps as u64);
        for worker in &mut self.workers {
            worker.session = None;
        }
    }

    /// One worker connects, follows its view, and sends a heartbeat. The coordinator sends it the current view.
    fn run_worker(&mut self, index: usize) {
        if self.workers[index].is_frozen {
            return;
        }
        self.workers[index].age += 1;
        if self.has(index, Defect::KeepsDying) && self.workers[index].age > SHORT_LIFE {
            if let Some(session) = mem::take(&mut self.workers[index]).session {
                self.machine.disconnect(session.worker_id);
            }
            return;
        }
        let session = match self.workers[index].session {
            Some(session) => session,
            None => self.connect(index),
        };
        match self.workers[index].view.clone() {
            _ if self.workers[index].has_hung => {}
            Some(view) if view.phase() == Phase::Gathering => {
                let status = &mut self.workers[index].status;
                status.generation = view.generation;
                status.set_activity(Activity::Halted);
            }
            Some(view) => self.work_in_team(index, session.worker_id, &view),
            None => {}
        }
        self.network.push(Message::Status(session, self.workers[index].status.clone()));
        self.network.push(Message::View(session, self.machine.view.clone()));
    }

    fn connect(&mut self, index: usize) -> Session {
        let is_starved = self.has(index, Defect::Starved);
        let worker = &mut self.workers[index];
        // A worker that has left is replaced by a new one.
        if worker.status.is_leaving {
            *worker = Worker::default();
        }
        if is_starved {
            worker.status.ingest_faults.insert(INGEST.into(), "no answer".into());
        }
        let introduction =
            Introduction { name: format!("{index}/1"), checks_team: true, ..Introduction::default() };
        let session = Session { coordinator: self.restarts, worker_id: self.machine.join(introduction) };
        worker.session = Some(session);
        worker.view = None;
        session
    }

    /// A member of the view's team gets its first state, and uploads if it is the first member and an upload is due.
    fn work_in_team(&mut self, index: usize, id: u64, view: &View) {
        let Some(rank) = view.team.iter().position(|member| member.id == id) else {
            return self.check_team(index, view);
        };
        if let Some(unreachable) = self.unreachable_member(view).filter(|&unreachable| unreachable != id) {
            let status = &mut self.workers[index].status;
            status.generation = view.generation;
            status.set_activity(Activity::Stuck);
            status.unreachable = vec![unreachable];
            return;
        }
        let has_started =
            self.workers[index].status.state.is_some_and(|state| state.generation == view.generation);
        if !has_started && !self.start_generation(index, rank, view) {
            return;
        }
        if self.has(index, Defect::Hangs) && view.phase() == Phase::Training {
            self.workers[index].has_hung = true;
            return;
        }
        let worker = &mut self.workers[index];
        let step = worker.status.state.unwrap().step;
        let weights = worker.weights.unwrap();
        assert_eq!(weights, weights_after(step));
        worker.status.records.retain(|record| record.step > view.saved);
        if rank == 0 && (view.wants_checkpoint || view.phase() == Phase::Saving || step == self.last_step) {
            let kind =
                if view.saved == self.last_step { PayloadKind::Model } else { PayloadKind::Checkpoint };
            let records = worker.status.records.clone();
            let label =
                Label { cargo: kind.into(), generation: view.generation, step, records, ..Label::default() };
            self.network.push(Message::Upload(Upload { label, weights }));
        }
    }

    /// What a spare does.
    fn check_team(&mut self, index: usize, view: &View) {
        let is_cut_off = self.has(index, Defect::Unreachable) || self.has(index, Defect::Starved);
        let fault = if is_cut_off || self.unreachable_member(view).is_some() { "no answer" } else { "" };
        self.workers[index].status.check =
            Some(TeamCheck { generation: view.generation, fault: fault.into() });
    }

    /// Returns false if the worker cannot get the generation's first weights yet.
    fn start_generation(&mut self, index: usize, rank: usize, view: &View) -> bool {
        let first_state = State { step: view.step, generation: view.generation };
        if !view.team[rank].has_state {
            let Some(weights) = self.fetch_weights(view, first_state) else { return false };
            self.workers[index].weights = Some(weights);
            self.workers[index].status.records.clear();
        }
        let status = &mut self.workers[index].status;
        status.state = Some(first_state);
        status.generation = view.generation;
        status.set_activity(Activity::Working);
        status.unreachable.clear();
        true
    }

    /// From a peer if the team has the state, and otherwise from the coordinator's checkpoint.
    fn fetch_weights(&self, view: &View, first_state: State) -> Option<Seed> {
        if view.team[0].has_state {
            let peer = self.workers.iter().find(|peer| peer.status.state == Some(first_state))?;
            peer.weights
        } else {
            self.machine.check_generation(view.generation).ok()?;
            Some(self.disk.checkpoint.weights)
        }
    }

    /// A whole team takes a step, even one that the coordinator has given up on. Some members may not complete it.
    fn train(&mut self) {
        let Some(member) = self.workers.iter().filter(|worker| worker.is_training()).choose(&mut self.rng)
        else {
            return;
        };
        let state = member.status.state.unwrap();
        let team_size = member.view.as_ref().unwrap().team.len();
        let ready: Vec<_> = (0..self.workers.len())
            .filter(|&index| {
                self.workers[index].is_training() && self.workers[index].status.state == Some(state)
            })
            .collect();
        assert!(ready.len() <= team_size);
        if ready.len() < team_size || state.step == self.last_step {
            return;
        }
        for index in ready {
            if self.happens(Fault::WorkerStuck) {
                self.workers[index].status.set_activity(Activity::Stuck);
            } else {
                self.workers[index].take_step(state);
            }
        }
    }

    /// Delays, duplicates, loses or delivers each message.
    fn run_network(&mut self) {
        for message in mem::take(&mut self.network) {
            let is_delayed = self.happens(Fault::MessageDelayed);
            let is_duplicated = self.happens(Fault::MessageDuplicated);
            let is_lost = self.happens(Fault::MessageLost);
            if is_delayed || is_duplicated {
                self.network.push(message.clone());
            }
            if !is_delayed && !is_lost {
                self.deliver(message);
            }
            self.carry_out_effects();
        }
    }

    fn deliver(&mut self, message: Message) {
        match message {
            Message::Status(session, status) => {
                if session.coordinator == self.restarts {
                    self.machine.heartbeat(session.worker_id, status);
                }
            }
            Message::View(session, view) => self.deliver_view(session, view),
            Message::Upload(upload) => {
                let is_stale = upload.label.generation != self.machine.view.generation;
                if self.machine.begin_saving(&upload.label).is_ok() {
                    assert!(!is_stale, "an upload from an old generation is accepted");
                    assert!(self.disk.writing.is_none(), "two uploads are written at once");
                    self.disk.writing = Some(upload);
                }
            }
        }
    }

    fn deliver_view(&mut self, session: Session, view: View) {
        let receiver =
            self.workers.iter_mut().find(|worker| worker.session == Some(session) && !worker.is_frozen);
        let Some(worker) = receiver else { return };
        // One stream keeps its order, so a worker never goes back to an earlier view.
        if worker.view.as_ref().is_none_or(|seen| view_order(seen) <= view_order(&view)) {
            worker.view = Some(view);
        }
    }

    fn complete_write(&mut self) {
        let Some(Upload { label, weights }) = self.disk.writing.take() else { return };
        assert_eq!(weights, weights_after(label.step));
        assert!(self.disk.log.len() as u64 >= label.step, "a checkpoint is ahead of the log");
        if label.cargo() == PayloadKind::Model {
            self.disk.models.push(weights);
        } else {
            assert!(label.step > self.disk.checkpoint.step, "a step is committed twice");
            self.disk.checkpoint = Checkpoint { step: label.step, weights };
        }
        self.machine.finish_saving(label.cargo(), label.step);
    }

    fn carry_out_effects(&mut self) {
        for effect in mem::take(&mut self.machine.effects) {
            match effect {
                Effect::Resume(ResumePoint { step, .. }) => {
                    assert!(self.disk.checkpoint.step <= step, "a team starts before the checkpoint");
                    assert!(step <= self.disk.log.len() as u64, "a team starts ahead of the log");
                    assert!(self.disk.writing.is_none(), "a team starts during a write");
                    self.disk.log.truncate(step as usize);
                }
                Effect::Append(record) => {
                    assert_eq!(record.step, self.disk.log.len() as u64 + 1, "a step is lost or repeated");
                    self.disk.log.push(record.step);
                }
                Effect::Announce { .. } | Effect::AnnounceNcclFailure => {}
                Effect::Dismiss { id, .. } => {
                    let session = Session { coordinator: self.restarts, worker_id: id };
                    for worker in self.workers.iter_mut().filter(|worker| worker.session == Some(session)) {
                        worker.session = None;
                        // Its supervisor replaces it.
                        if worker.has_hung {
                            *worker = Worker::default();
                        }
                    }
                }
            }
        }
    }
}

/// A key that rises from each of a coordinator's views to the next.
fn view_order(view: &View) -> (u64, i32, u64) {
    (view.generation, view.phase, view.saved)
}

#[test]
fn no_schedule_of_faults_or_bad_member_stops_the_run_or_loses_repeats_or_recommits_a_step() {
    let mut restarts = 0;
    for seed in 0..SCHEDULES {
        let mut world = World::new(seed);
        for round in 0..MAX_ROUNDS {
            if round == FAULTY_ROUNDS {
                world.fault_level = 0;
            }
            if !world.disk.models.is_empty() {
                break;
            }
            world.run_round();
        }
        let World { machine, disk, defect, last_step, .. } = &world;
        assert_eq!(machine.view.phase(), Phase::Finished, "seed {seed}, {defect:?}: {:?}", machine.view);
        assert_eq!(disk.log, (1..=*last_step).collect::<Vec<_>>(), "seed {seed}");
        assert_eq!(disk.models, [weights_after(*last_step)], "seed {seed}");
        restarts += world.restarts;
    }
    assert!(restarts > SCHEDULES);
}
