//! Whatever is killed, a run ends on the same bytes.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::{
    cluster::{JOB, STEPS, are_gone, children, signal},
    support::{Sandbox, wait_until},
};

#[test]
fn train_replaces_a_killed_and_a_frozen_worker_and_leaves_none_behind() {
    let sandbox = Sandbox::for_cluster();
    let train = sandbox.train("--workers 3 --set services.timeout_seconds=3");
    let mut everyone = Vec::new();
    for (fault, teams) in [("KILL", 1), ("STOP", 2), ("TERM", 3)] {
        sandbox.wait_for_log("with 3 workers", teams);
        sandbox.advance(3);
        everyone.extend(children(&train));
        signal(fault, children(&train)[0]);
    }
    sandbox.assert_ends_well([train]);
    let log = sandbox.log();
    assert!(log.contains("is silent") && !log.contains("resuming") && are_gone(&everyone), "{log}");
}

#[test]
fn workers_exit_when_train_is_killed_and_the_run_resumes_on_more_than_it_has_shards() {
    let sandbox = Sandbox::for_cluster();
    let train = sandbox.train("--workers 2 --set runtime.checkpoint_steps=20");
    sandbox.advance(45);
    let orphans = children(&train);
    drop(train);
    wait_until(|| are_gone(&orphans));
    sandbox.assert_ends_well([sandbox.train("--workers 8")]);
    assert!(
        orphans.len() == 2
            && sandbox.log().contains("resuming after step")
            && sandbox.log().contains("with 7 workers")
    );
}

#[test]
fn the_coordinator_and_the_ingest_service_restart_while_workers_wait() {
    let sandbox = Sandbox::for_cluster();
    let (workers, mut ingest, mut coordinator) =
        ([sandbox.worker(""), sandbox.worker("")], sandbox.ingest(""), sandbox.coordinator("--workers 2"));
    sandbox.advance(20);
    drop(coordinator);
    coordinator = sandbox.coordinator("--workers 2");
    sandbox.advance(20);
    drop(ingest);
    ingest = sandbox.ingest("");
    sandbox.advance(20);
    signal("USR1", coordinator.0.id());
    sandbox.assert_exits(&mut coordinator, 75);
    assert_eq!(
        sandbox.list("run/checkpoints").last(),
        Some(&format!("step-{:08}.safetensors", sandbox.steps("run").len()))
    );
    sandbox.assert_ends_well([sandbox.coordinator("--workers 2"), ingest].into_iter().chain(workers));
    assert!(!sandbox.log().contains("resuming"), "the workers' state was not used:\n{}", sandbox.log());
}

#[test]
fn a_worker_joins_from_its_peer_and_the_last_to_leave_saves_first() {
    let sandbox = Sandbox::for_cluster();
    let (coordinator, [replica, other], first) =
        (sandbox.coordinator(""), [sandbox.ingest(""), sandbox.ingest("")], sandbox.worker(""));
    sandbox.advance(5);
    let mut second = sandbox.worker("");
    sandbox.wait_for_log("with 2 workers", 1);
    sandbox.advance(5);
    drop((first, other));
    sandbox.advance(15);
    assert!(!sandbox.path("run/checkpoints").exists());
    signal("TERM", second.0.id());
    sandbox.assert_exits(&mut second, 75);
    let steps = sandbox.steps("run").len();
    sandbox.assert_ends_well([sandbox.worker(""), coordinator, replica]);
    assert!(sandbox.log().contains(&format!("resuming after step {steps} ")), "{}", sandbox.log());
}

#[test]
fn a_replica_with_a_damaged_copy_is_passed_over() {
    let sandbox = Sandbox::for_cluster();
    sandbox.json("ingest dumps --out damaged");
    let mut games = sandbox.read("damaged/games-00000.arrow");
    games[5000] ^= 1;
    sandbox.write("damaged/games-00000.arrow", games);
    let damaged = sandbox.start("serve ingest --data damaged --rendezvous address --token-file token");
    let (coordinator, ingest) = (sandbox.coordinator(""), sandbox.ingest(""));
    wait_until(|| {
        sandbox.path("address").exists()
            && sandbox.json("status .")[0]["ingest"].as_array().unwrap().len() == 2
    });
    sandbox.assert_ends_well([sandbox.worker(""), coordinator, ingest, damaged]);
}

#[test]
fn a_coordinator_that_wakes_to_find_a_successor_hands_its_workers_on() {
    let sandbox = Sandbox::for_cluster();
    let (mut first, members) = (sandbox.coordinator(""), [sandbox.ingest(""), sandbox.worker("")]);
    sandbox.advance(10);
    // As if it were on another host, whose silence the successor has waited out.
    signal("STOP", first.0.id());
    let lease = String::from_utf8(sandbox.read("run/lease/1")).unwrap();
    sandbox.write("run/lease/1", lease.replace("\"has_let_go\": false", "\"has_let_go\": true"));
    let second = sandbox.coordinator("");
    sandbox.wait_for_log("the coordinator listens", 2);
    signal("CONT", first.0.id());
    sandbox.assert_exits(&mut first, 1);
    assert!(sandbox.log().contains("taken over"), "{}", sandbox.log());
    sandbox.assert_ends_well([second].into_iter().chain(members));
}

/// A run with a checkpoint at step 20, and the name under which that of step 40 will be written.
fn begun() -> (Sandbox, std::path::PathBuf) {
    let sandbox = Sandbox::for_cluster();
    sandbox.json(&format!("train {JOB} --out run --steps 20"));
    let next = sandbox.path("run/checkpoints/step-00000040.safetensors.unfinished");
    (sandbox, next)
}

#[test]
fn a_kill_during_a_checkpoint_costs_only_the_steps_since_the_last() {
    let (sandbox, next) = begun();
    // Opening a pipe that nobody reads holds the coordinator in the middle of its write.
    assert!(Command::new("mkfifo").arg(&next).status().unwrap().success());
    let train = sandbox.train("--workers 2 --set runtime.checkpoint_steps=20");
    wait_until(|| sandbox.steps("run").len() >= 40);
    drop(train);
    fs::remove_file(&next).and_then(|()| fs::write(&next, "half of it")).unwrap();
    sandbox.assert_ends_well([sandbox.train("")]);
    assert!(sandbox.log().matches("resuming after step 20 ").count() == 2 && !next.exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_stops_the_run_with_its_last_checkpoint_intact() {
    let (sandbox, next) = begun();
    symlink("/dev/full", next).unwrap();
    sandbox.assert_exits(&mut sandbox.train("--set runtime.checkpoint_steps=20"), 1);
    assert!(sandbox.log().contains("step-00000040.safetensors: No space left"), "{}", sandbox.log());
    assert_eq!(sandbox.list("run/checkpoints"), ["step-00000020.safetensors"]);
    sandbox.assert_ends_well([sandbox.train("")]);
}

#[test]
fn workers_that_cannot_reach_each_other_fail_the_run_by_name() {
    let sandbox = Sandbox::for_cluster();
    // It listens on one loopback address and advertises another.
    let _members = [sandbox.ingest(""), sandbox.worker(""), sandbox.worker("--advertise 127.0.0.2")];
    sandbox.assert_exits(&mut sandbox.coordinator("--workers 2"), 1);
    assert!(sandbox.log().contains("cannot work together: the worker at 127.0.0.2"), "{}", sandbox.log());
    assert!(sandbox.steps("run").len() < STEPS as usize);
}
