//! What the state machine knows of one worker.

use chessprint_proto::v1::{Introduction, State, StepReport, View, WorkerStatus};

use super::Time;

pub struct Worker {
    pub introduction: Introduction,
    pub last_heard: Time,
    pub is_leaving: bool,
    /// `None` unless it may be put in a team.
    pub admission: Option<Admission>,
    /// When it arrived, or was last suspended.
    pub waiting_since: Time,
    /// Whether its latest check of a team found nothing wrong.
    pub has_passed_check: bool,
    /// Since when it has had a fault with every ingest service.
    pub starved_since: Option<Time>,
    /// The last generation whose starting state it has loaded.
    pub started_generation: Option<u64>,
    pub batches_begun: u32,
    /// Whether a gathering waits for it to halt. That outlasts a suspension, since it may hold the newest state.
    pub is_awaited: bool,
    /// Since when it has been asked to halt, if it has not.
    pub halt_asked_at: Option<Time>,
    /// `None` until it has halted for the current gathering.
    pub halt_report: Option<HaltReport>,
}

/// When a worker was admitted.
#[derive(Clone, Copy)]
pub struct Admission {
    pub time: Time,
    pub generation: u64,
}

/// What a worker held when it halted.
pub struct HaltReport {
    pub state: Option<State>,
    /// Its steps since the last checkpoint.
    pub records: Vec<StepReport>,
}

impl Worker {
    pub fn new(introduction: Introduction, now: Time) -> Self {
        Self {
            introduction,
            last_heard: now,
            is_leaving: false,
            admission: None,
            waiting_since: now,
            has_passed_check: false,
            starved_since: None,
            started_generation: None,
            batches_begun: 0,
            is_awaited: false,
            halt_asked_at: Some(now),
            halt_report: None,
        }
    }

    /// Takes from a heartbeat what holds in any phase.
    pub fn hear(&mut self, status: &WorkerStatus, view: &View, now: Time) {
        self.last_heard = now;
        self.is_leaving |= status.is_leaving;
        self.started_generation = status.state.map(|state| state.generation);
        self.batches_begun = status.batches_begun;
        if let Some(check) = &status.check
            && check.generation == view.generation
        {
            self.has_passed_check = check.fault.is_empty();
        }
        let has_fault = |address| status.ingest_faults.contains_key(address);
        if !view.ingest.is_empty() && view.ingest.iter().all(has_fault) {
            self.starved_since.get_or_insert(now);
        } else {
            self.starved_since = None;
        }
    }

    pub fn halt(&mut self, report: HaltReport) {
        self.halt_asked_at = None;
        self.halt_report = Some(report);
    }

    /// Whether it can be in the next team.
    pub fn is_staying(&self) -> bool {
        self.admission.is_some() && !self.is_leaving
    }

    /// A worker's name is its host's, a slash, and what tells it from the others there.
    pub fn host(&self) -> &str {
        let name = &self.introduction.name;
        name.split_once('/').map_or(name, |(host, _)| host)
    }
}
