//! Teams of GPU workers that sum through NCCL.

use std::fs;

use super::doubles::{Doubles, F32, REFUSAL, assert_same_in_f32, losses};
use crate::{
    cluster::{JOB, signal},
    support::{Running, Sandbox, wait_until},
};

/// Keeps the first workers from starting without the last, and so without NCCL.
pub const WAIT_FOR_ALL: &str = "--set services.timeout_seconds=100";
const WORKERS: usize = 3;
/// More steps than any test takes.
const ENDLESS: u64 = 1_000_000;
/// The timeout is how long a frozen member is waited for, and a hung all-reduce.
const SERVICE: &str = "--rendezvous address --token-file token --set services.timeout_seconds=4";

fn traced(sandbox: &Sandbox) -> Doubles<'_> {
    Doubles::new(sandbox).with("CUDA_DOUBLE_TRACE", "trace")
}

/// How often the processes have logged one of the events in `tests/doubles/driver/trace.h`.
fn count(sandbox: &Sandbox, event: &str) -> usize {
    let trace = fs::read_to_string(sandbox.path("trace")).unwrap_or_default();
    trace.lines().filter(|line| *line == event).count()
}

#[test]
fn three_workers_agree_with_one_and_sum_during_the_backward_pass() {
    const STEPS: usize = 8;
    let sandbox = Sandbox::for_cluster();
    let train = format!("train {JOB} --steps {STEPS} --device cuda:0 {F32}");
    Doubles::new(&sandbox).json(&format!("{train} --out one"));
    traced(&sandbox).json(&format!("{train} --out three --workers {WORKERS} {WAIT_FOR_ALL}"));
    assert_same_in_f32(&losses(&sandbox, "three"), &losses(&sandbox, "one"));

    assert_eq!(count(&sandbox, "join"), WORKERS);
    let overlaps = count(&sandbox, "overlap");
    assert!(overlaps >= WORKERS * STEPS, "{overlaps} of {} overlap", count(&sandbox, "all-reduce"));
}

/// The services of a run that is too long to end by itself, however slowly its workers start.
struct Cluster {
    coordinator: Running,
    /// In order of device.
    workers: Vec<Running>,
    _ingest: Running,
    sandbox: Sandbox,
}

fn start_coordinator(sandbox: &Sandbox, steps: u64) -> Running {
    let run = format!("--out run --steps {steps} --workers {WORKERS} --set runtime.checkpoint_steps=10");
    sandbox.start(&format!("serve coordinator {JOB} {run} --listen 127.0.0.1:0 {SERVICE}"))
}

fn start_worker(sandbox: &Sandbox, device: usize) -> Running {
    traced(sandbox).start(&format!("serve worker --threads 1 --device cuda:{device} {F32} {SERVICE}"))
}

impl Cluster {
    /// Returns once a full team has taken some steps through NCCL.
    fn start() -> Self {
        let sandbox = Sandbox::for_cluster();
        let cluster = Self {
            coordinator: start_coordinator(&sandbox, ENDLESS),
            workers: (0..WORKERS).map(|device| start_worker(&sandbox, device)).collect(),
            _ingest: sandbox.start(&format!("serve ingest --data data {SERVICE}")),
            sandbox,
        };
        cluster.wait_for_nccl_team(0);
        cluster
    }

    /// Gives up as soon as a double has refused something.
    #[track_caller]
    fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        wait_until(|| {
            let log = self.sandbox.log();
            assert!(!log.contains(REFUSAL), "{log}");
            condition()
        });
    }

    #[track_caller]
    fn advance(&self) {
        let target = self.sandbox.steps("run").len() + 3;
        self.wait_until(|| self.sandbox.steps("run").len() >= target);
    }

    fn joins(&self) -> usize {
        count(&self.sandbox, "join")
    }

    /// `earlier` is the number of [`joins`](Self::joins) before that team.
    #[track_caller]
    fn wait_for_nccl_team(&self, earlier: usize) {
        self.wait_until(|| self.joins() >= earlier + WORKERS);
        self.advance();
    }

    fn teams_of_two(&self) -> usize {
        self.sandbox.log().matches("with 2 workers").count()
    }

    /// `earlier` is the number of [`teams_of_two`](Self::teams_of_two) before that team.
    #[track_caller]
    fn wait_for_team_of_two(&self, earlier: usize) {
        self.wait_until(|| self.teams_of_two() > earlier);
        self.advance();
    }

    /// Gives the run an end, which its workers must reach with each step logged once, at the CPU's losses.
    #[track_caller]
    fn assert_ends_well(mut self) {
        let sandbox = &self.sandbox;
        signal("USR1", self.coordinator.0.id());
        sandbox.assert_exits(&mut self.coordinator, 75);

        let steps = sandbox.steps("run").len() as u64 + 5;
        self.coordinator = start_coordinator(sandbox, steps);
        sandbox.assert_exits(&mut self.coordinator, 0);
        self.workers.clear();
        assert!(!sandbox.log().contains(REFUSAL), "{}", sandbox.log());
        assert_eq!(sandbox.steps("run"), (1..=steps).collect::<Vec<_>>());
        assert!(sandbox.path("run/model.safetensors").exists());

        // Over so many steps rounding sets the runs apart, and only their levels agree.
        sandbox.json(&format!("train {JOB} --steps {steps} --out undisturbed --device cpu"));
        let found: f32 = losses(sandbox, "run").iter().sum();
        let expected: f32 = losses(sandbox, "undisturbed").iter().sum();
        assert!((found / expected - 1.0).abs() < 0.03, "{found} {expected}");
    }
}

#[test]
fn the_others_go_on_without_a_killed_member_and_use_nccl_again_with_its_replacement() {
    let mut cluster = Cluster::start();
    let teams = cluster.teams_of_two();
    let joins = cluster.joins();
    drop(cluster.workers.pop());
    cluster.wait_for_team_of_two(teams);
    cluster.workers.push(start_worker(&cluster.sandbox, WORKERS - 1));
    cluster.wait_for_nccl_team(joins);
    cluster.assert_ends_well();
}

#[test]
fn the_others_go_on_without_a_frozen_member_and_take_it_back_when_it_wakes() {
    let cluster = Cluster::start();
    let teams = cluster.teams_of_two();
    let joins = cluster.joins();
    let frozen = cluster.workers[0].0.id();
    signal("STOP", frozen);
    cluster.wait_for_team_of_two(teams);
    assert!(cluster.sandbox.log().contains("is silent"), "{}", cluster.sandbox.log());
    signal("CONT", frozen);
    cluster.wait_for_nccl_team(joins);
    cluster.assert_ends_well();
}

#[test]
fn a_newcomer_is_a_spare_until_a_member_dies() {
    let mut cluster = Cluster::start();
    let joins = cluster.joins();
    cluster.workers.push(start_worker(&cluster.sandbox, WORKERS));
    cluster.wait_until(|| cluster.sandbox.json("status .")[0]["workers"].as_array().unwrap().len() > WORKERS);
    cluster.advance();
    assert_eq!(cluster.joins(), joins, "{}", cluster.sandbox.log());
    assert!(!cluster.sandbox.log().contains("with 4 workers"), "{}", cluster.sandbox.log());

    drop(cluster.workers.remove(0));
    cluster.wait_for_nccl_team(joins);
    cluster.assert_ends_well();
}

#[test]
fn the_team_forms_again_under_a_restarted_coordinator() {
    let mut cluster = Cluster::start();
    let joins = cluster.joins();
    cluster.coordinator.0.kill().unwrap();
    cluster.coordinator.0.wait().unwrap();
    cluster.coordinator = start_coordinator(&cluster.sandbox, ENDLESS);
    cluster.wait_for_nccl_team(joins);
    cluster.assert_ends_well();
}
