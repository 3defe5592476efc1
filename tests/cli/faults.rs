//! Whichever process is killed, frozen or restarted, a run produces a bit-identical model.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::{
    cluster::{JOB, JOIN_FLAGS, children, have_all_exited, signal},
    support::{
        FAILURE, INTERRUPTED, Sandbox, array, assert_contains, assert_lacks, checkpoint_name, wait_until,
    },
};

#[test]
fn train_replaces_a_killed_and_a_frozen_worker_and_leaves_none_behind() {
    let sandbox = Sandbox::for_cluster();
    let train = sandbox.start_train("--workers 3 --set services.timeout_seconds=3");
    let mut all_workers = Vec::new();
    for (signal_name, full_teams) in [("KILL", 1), ("STOP", 2), ("TERM", 3)] {
        sandbox.wait_for_log("with 3 workers", full_teams);
        sandbox.wait_for_steps(3);
        all_workers.extend(children(&train));
        signal(signal_name, children(&train)[0]);
    }
    sandbox.assert_ends_well([train]);
    let log = sandbox.log();
    assert_contains(&log, "is silent");
    assert_lacks(&log, "resuming");
    assert!(have_all_exited(&all_workers), "{log}");
}

#[test]
fn workers_exit_when_train_is_killed_and_the_run_resumes_on_more_than_it_has_shards() {
    let sandbox = Sandbox::for_cluster();
    let train = sandbox.start_train("--workers 2 --set runtime.checkpoint_steps=20");
    sandbox.wait_for_steps(45);
    let orphans = children(&train);
    assert_eq!(orphans.len(), 2);
    train.kill();
    wait_until(|| have_all_exited(&orphans));

    sandbox.assert_ends_well([sandbox.start_train("--workers 8")]);
    assert_contains(&sandbox.log(), "resuming after step");
    assert_contains(&sandbox.log(), "with 7 workers");
}

#[test]
fn the_coordinator_and_the_ingest_service_restart_while_workers_wait() {
    let sandbox = Sandbox::for_cluster();
    let first_worker = sandbox.start_worker("");
    let second_worker = sandbox.start_worker("");
    let ingest = sandbox.start_ingest("");
    let coordinator = sandbox.start_coordinator("--workers 2");
    sandbox.wait_for_steps(20);

    coordinator.kill();
    let mut coordinator = sandbox.start_coordinator("--workers 2");
    sandbox.wait_for_steps(20);

    ingest.kill();
    let ingest = sandbox.start_ingest("");
    sandbox.wait_for_steps(20);

    signal("USR1", coordinator.id());
    sandbox.assert_exits(&mut coordinator, INTERRUPTED);
    let latest_checkpoint = checkpoint_name(sandbox.steps("run").len());
    assert_eq!(sandbox.list("run/checkpoints").last(), Some(&latest_checkpoint));

    sandbox.assert_ends_well([sandbox.start_coordinator("--workers 2"), ingest, first_worker, second_worker]);
    assert!(!sandbox.log().contains("resuming"), "the workers' state was not used:\n{}", sandbox.log());
}

#[test]
fn a_worker_joins_from_its_peer_and_the_last_to_leave_saves_first() {
    let sandbox = Sandbox::for_cluster();
    let coordinator = sandbox.start_coordinator("");
    let ingest = sandbox.start_ingest("");
    let other_ingest = sandbox.start_ingest("");
    let first_worker = sandbox.start_worker("");
    sandbox.wait_for_steps(5);

    let mut second_worker = sandbox.start_worker("");
    sandbox.wait_for_log("with 2 workers", 1);
    sandbox.wait_for_steps(5);

    first_worker.kill();
    other_ingest.kill();
    sandbox.wait_for_steps(15);
    assert!(!sandbox.path("run/checkpoints").exists());

    signal("TERM", second_worker.id());
    sandbox.assert_exits(&mut second_worker, INTERRUPTED);
    let steps = sandbox.steps("run").len();
    sandbox.assert_ends_well([sandbox.start_worker(""), coordinator, ingest]);
    assert_contains(&sandbox.log(), &format!("resuming after step {steps} "));
}

#[test]
fn a_replica_with_a_damaged_copy_is_passed_over() {
    let sandbox = Sandbox::for_cluster();
    sandbox.json("ingest dumps --out damaged");
    let mut games = sandbox.read("damaged/games-00000.arrow");
    games[5000] ^= 1;
    sandbox.write("damaged/games-00000.arrow", games);

    let damaged_ingest = sandbox.start(&format!("serve ingest --data damaged {JOIN_FLAGS}"));
    let coordinator = sandbox.start_coordinator("");
    let ingest = sandbox.start_ingest("");
    sandbox.wait_for_address();
    wait_until(|| array(&sandbox.first_row("status .")["ingest"]).len() == 2);
    sandbox.assert_ends_well([sandbox.start_worker(""), coordinator, ingest, damaged_ingest]);
}

#[test]
fn a_coordinator_that_wakes_to_find_a_successor_hands_its_workers_on() {
    let sandbox = Sandbox::for_cluster();
    let mut predecessor = sandbox.start_coordinator("");
    let ingest = sandbox.start_ingest("");
    let worker = sandbox.start_worker("");
    sandbox.wait_for_steps(10);

    // Releasing its lease stands in for a frozen coordinator on another host, whose lease has expired.
    signal("STOP", predecessor.id());
    let lease = sandbox.read_text("run/lease/1");
    sandbox.write("run/lease/1", lease.replace("\"has_let_go\": false", "\"has_let_go\": true"));
    let successor = sandbox.start_coordinator("");
    sandbox.wait_for_log("the coordinator listens", 2);

    signal("CONT", predecessor.id());
    sandbox.assert_exits(&mut predecessor, FAILURE);
    assert_contains(&sandbox.log(), "taken over");
    sandbox.assert_ends_well([successor, ingest, worker]);
}

/// Where the checkpoint of step 40 is written before it is renamed.
const NEXT_CHECKPOINT: &str = "run/checkpoints/step-00000040.safetensors.unfinished";

fn with_checkpoint_at_step_20() -> Sandbox {
    let sandbox = Sandbox::for_cluster();
    sandbox.json(&format!("train {JOB} --out run --steps 20"));
    sandbox
}

#[test]
fn a_kill_during_a_checkpoint_costs_only_the_steps_since_the_last() {
    let sandbox = with_checkpoint_at_step_20();
    let next = sandbox.path(NEXT_CHECKPOINT);
    // Opening a pipe that nobody reads blocks the coordinator in the middle of its write.
    assert!(Command::new("mkfifo").arg(&next).status().unwrap().success());
    let train = sandbox.start_train("--workers 2 --set runtime.checkpoint_steps=20");
    wait_until(|| sandbox.steps("run").len() >= 40);
    train.kill();
    fs::remove_file(&next).unwrap();
    fs::write(&next, "half of it").unwrap();

    sandbox.assert_ends_well([sandbox.start_train("")]);
    assert_eq!(sandbox.log().matches("resuming after step 20 ").count(), 2);
    assert!(!next.exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_stops_the_run_with_its_last_checkpoint_intact() {
    let sandbox = with_checkpoint_at_step_20();
    symlink("/dev/full", sandbox.path(NEXT_CHECKPOINT)).unwrap();
    sandbox.assert_exits(&mut sandbox.start_train("--set runtime.checkpoint_steps=20"), FAILURE);
    assert_contains(&sandbox.log(), "step-00000040.safetensors: No space left");
    assert_eq!(sandbox.list("run/checkpoints"), ["step-00000020.safetensors"]);
    sandbox.assert_ends_well([sandbox.start_train("")]);
}
