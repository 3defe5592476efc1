//! What the workers say of themselves, and what is wrong with them.

use std::{collections::BTreeMap, mem, time::Instant};

use chessprint_proto::v1::{Activity, Introduction, Phase, View, WorkerReport, WorkerStatus};
use chessprint_telemetry::{Throttle, phases};

/// A worker that is silent for longer has missed a heartbeat or two.
const SILENT_SECONDS: f32 = 5.0;
/// A worker's words are cut to this many characters.
const MAX_FAULT_LENGTH: usize = 1000;

#[derive(Default)]
pub struct Members {
    /// By id.
    workers: BTreeMap<u64, TrackedWorker>,
    warnings: Throttle,
}

struct TrackedWorker {
    /// The fields that the worker itself reports.
    report: WorkerReport,
    last_heard: Instant,
    /// The generation in which it is at work.
    working_generation: Option<u64>,
    is_leaving: bool,
    /// Why it passes over each of these ingest services.
    ingest_faults: BTreeMap<String, String>,
    /// What its latest check of the team found. Empty if nothing.
    check_fault: String,
}

impl Members {
    pub fn join(&mut self, id: u64, introduction: Introduction) {
        let Introduction { name, address, device, .. } = introduction;
        let worker = TrackedWorker {
            report: WorkerReport { name, address, device, ..WorkerReport::default() },
            last_heard: Instant::now(),
            working_generation: None,
            is_leaving: false,
            ingest_faults: BTreeMap::new(),
            check_fault: String::new(),
        };
        self.workers.insert(id, worker);
    }

    pub fn disconnect(&mut self, id: u64) {
        self.workers.remove(&id);
    }

    pub fn count(&self) -> usize {
        self.workers.len()
    }

    /// Takes the phase times out of `status`, since the state machine has no use for them.
    pub fn heartbeat(&mut self, id: u64, status: &mut WorkerStatus, view: &View) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        worker.last_heard = Instant::now();
        worker.is_leaving = status.is_leaving;
        worker.working_generation = (status.activity() == Activity::Working).then_some(status.generation);
        worker.report.step = status.state.unwrap_or_default().step;
        worker.report.memory_bytes = status.memory_bytes;
        worker.report.phases = mem::take(&mut status.phases);
        worker
            .report
            .phases
            .retain(|name, seconds| phases::ALL.contains(&name.as_str()) && seconds.is_finite());

        worker.ingest_faults.clear();
        for (address, fault) in &status.ingest_faults {
            if view.ingest.contains(address) {
                worker.ingest_faults.insert(address.clone(), shortened(fault));
            }
        }
        let check = status.check.as_ref().filter(|check| check.generation == view.generation);
        worker.check_fault = check.map(|check| shortened(&check.fault)).unwrap_or_default();
    }

    pub fn reports(&self, view: &View, is_stalled: bool) -> Vec<WorkerReport> {
        self.workers.iter().map(|(&id, worker)| worker.report(id, view, is_stalled)).collect()
    }

    /// The name of a worker that says that it is at work, if any does.
    pub fn first_at_work(&self) -> Option<&str> {
        let worker = self.workers.values().find(|worker| worker.working_generation.is_some())?;
        Some(&worker.report.name)
    }

    /// Why the team can take no step, if that can be seen from its members.
    pub fn fault(&self, view: &View) -> Option<String> {
        if self.workers.is_empty() {
            return Some("No worker is connected.".into());
        }
        let team = view.team.iter().filter_map(|member| self.workers.get(&member.id));
        if let Some(worker) =
            team.clone().find(|worker| worker.last_heard.elapsed().as_secs_f32() > SILENT_SECONDS)
        {
            return Some(format!(
                "The worker {} is silent, and is dropped if it stays so.",
                worker.report.name
            ));
        }
        if view.ingest.is_empty() {
            return Some("No ingest service is connected, so the workers have no data.".into());
        }
        for worker in team {
            if view.ingest.iter().all(|address| worker.ingest_faults.contains_key(address)) {
                let address = &view.ingest[0];
                return Some(format!(
                    "The worker {} gets no data. The ingest service at {address}: {}.",
                    worker.report.name, worker.ingest_faults[address]
                ));
            }
        }
        None
    }

    /// What is wrong and need not stop the run, by the address or the name that it is about.
    pub fn warnings(&self, view: &View) -> BTreeMap<&str, String> {
        let mut warnings = BTreeMap::new();
        for worker in self.workers.values() {
            let name = worker.report.name.as_str();
            for (address, fault) in &worker.ingest_faults {
                if view.ingest.contains(address) {
                    let text =
                        || format!("The worker {name} passes over the ingest service at {address}: {fault}.");
                    warnings.entry(address.as_str()).or_insert_with(text);
                }
            }
            if !worker.check_fault.is_empty() {
                warnings
                    .insert(name, format!("The worker {name} cannot join the team: {}.", worker.check_fault));
            }
        }
        warnings
    }

    /// Logs each warning when it is new, and then once a minute.
    pub fn log_warnings(&self, view: &View) {
        for (subject, text) in self.warnings(view) {
            if self.warnings.allows(subject) {
                tracing::warn!("{text}");
            }
        }
    }
}

pub fn shortened(fault: &str) -> String {
    fault.chars().take(MAX_FAULT_LENGTH).collect()
}

impl TrackedWorker {
    fn report(&self, id: u64, view: &View, is_stalled: bool) -> WorkerReport {
        let rank = view.team.iter().position(|member| member.id == id);
        let state = if self.is_leaving {
            "leaving"
        } else if rank.is_some() && self.working_generation == Some(view.generation) {
            if is_stalled { "stalled" } else { "working" }
        } else if rank.is_none() && view.phase() == Phase::Training {
            "spare"
        } else {
            "starting"
        };
        WorkerReport {
            state: state.into(),
            shards: rank.map_or(0, |rank| first_shard(rank + 1, view) - first_shard(rank, view)),
            phases: if state == "working" { self.report.phases.clone() } else { BTreeMap::new() },
            silent_seconds: self.last_heard.elapsed().as_secs_f32(),
            ..self.report.clone()
        }
    }
}

/// The first shard of a batch that the worker of this rank computes.
fn first_shard(rank: usize, view: &View) -> u32 {
    rank as u32 * view.shards / view.team.len() as u32
}
