//! One bad member never stops the rest, and what cannot succeed is refused.

use std::{
    fs,
    io::Read,
    net::{TcpListener, TcpStream},
    process::{Command, Stdio},
};

use crate::{
    cluster::{JOB, JOIN_FLAGS, STEPS},
    support::{
        FAILURE, Running, Sandbox, TINY, USAGE_ERROR, array, assert_contains, game_between, wait_until,
    },
};

const SHORT_TIMEOUT: &str = "--set services.timeout_seconds=2";

#[test]
fn several_validation_batches_give_the_same_losses_on_any_number_of_workers() {
    let sandbox = Sandbox::with_dataset();
    let flags =
        "--data data --steps 40 --set validate.every=1 --set validate.batches=4 --set train.holdout=0.5";
    for (task, small) in [("style", TINY), ("outcome", "--set batch.examples=16")] {
        let losses = |workers: usize| {
            let run = format!("{task}-{workers}");
            sandbox.json(&format!("train {task} {flags} {small} --out {run} --workers {workers}"));
            sandbox.metrics(&run).iter().map(|record| record.validation_loss.unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(losses(3), losses(1));
    }
}

#[test]
fn a_founding_member_that_cannot_be_called_is_suspended_by_name() {
    let sandbox = Sandbox::for_cluster();
    let ingest = sandbox.start_ingest("");
    let worker = sandbox.start_worker("");
    // It listens on one loopback address and advertises another.
    let unreachable_worker = sandbox.start_worker("--advertise 127.0.0.2");
    sandbox.assert_ends_well([sandbox.start_coordinator("--workers 2"), ingest, worker, unreachable_worker]);
    assert_contains(&sandbox.log(), "is suspended: a member cannot call the worker at 127.0.0.2");
}

#[test]
fn a_newcomer_that_cannot_be_called_never_disturbs_the_team() {
    let sandbox = Sandbox::for_cluster();
    let _coordinator = sandbox.start_endless_coordinator("");
    let _members = [sandbox.start_ingest(""), sandbox.start_worker("")];
    wait_until(|| !sandbox.steps("run").is_empty());
    let _newcomer = sandbox.start_worker("--advertise 127.0.0.2");
    wait_until(|| sandbox.first_row("status .")["warnings"].to_string().contains("cannot call 127.0.0.2"));

    let status = sandbox.first_row("status .");
    assert_eq!(status["workers"][1]["state"], "spare");
    assert_eq!(array(&status["events"]).iter().filter(|event| event["kind"] == "joined").count(), 2);
}

#[test]
fn an_ingest_replica_that_never_answers_is_passed_over_and_named() {
    let sandbox = Sandbox::for_cluster();
    // It takes connections and says nothing, at the address that the replica advertises.
    let Ok(silent) = TcpListener::bind("127.0.0.2:0") else {
        panic!("this test needs the address 127.0.0.2")
    };
    let address = silent.local_addr().unwrap();
    let coordinator = sandbox.start_coordinator("");
    let hung = sandbox.start_ingest(&format!("--listen 127.0.0.1:{} --advertise 127.0.0.2", address.port()));
    let ingest = sandbox.start_ingest("");
    sandbox.wait_for_address();
    wait_until(|| array(&sandbox.first_row("status .")["ingest"]).len() == 2);

    sandbox.assert_ends_well([sandbox.start_worker(SHORT_TIMEOUT), coordinator, ingest, hung]);
    let log = sandbox.log();
    assert_contains(&log, &format!("passes over the ingest service at {address}"));
    assert_eq!(log.matches("passing over the ingest service").count(), 1, "{log}");
}

#[test]
fn a_damaged_dataset_fails_the_run_with_the_files_name() {
    let sandbox = Sandbox::for_cluster();
    let mut games = sandbox.read("data/games-00000.arrow");
    games[5000] ^= 1;
    sandbox.write("data/games-00000.arrow", games);
    sandbox.assert_exits(&mut sandbox.start_train(""), FAILURE);
    let log = sandbox.log();
    assert_contains(log.lines().last().unwrap(), "games-00000.arrow is damaged");
    assert!(!log.contains("replacing the worker"), "{log}");
}

#[test]
fn every_service_of_a_failed_run_exits_with_a_failure() {
    let sandbox = Sandbox::for_cluster();
    let coordinator = sandbox.start_coordinator("--set runtime.checkpoint_steps=5");
    sandbox.wait_for_address();
    sandbox.write("run/checkpoints", "a file in the way");
    let ingest = sandbox.start_ingest("");
    for mut service in [sandbox.start_worker(""), ingest, coordinator] {
        sandbox.assert_exits(&mut service, FAILURE);
    }
    assert_eq!(sandbox.log().matches("the run has failed: cannot write").count(), 2, "{}", sandbox.log());
}

#[test]
fn more_idle_strangers_than_the_coordinator_may_open_files_do_no_harm() {
    let sandbox = Sandbox::for_cluster();
    let serve =
        format!("serve coordinator {JOB} --out run --steps {STEPS} --listen 127.0.0.1:0 {JOIN_FLAGS}");
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit -n 128 && exec \"$0\" {serve}"), env!("CARGO_BIN_EXE_chessprint")]);
    let coordinator = Running(
        limited.current_dir(sandbox.path("")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
    );
    let address = sandbox.wait_for_address();

    let mut strangers: Vec<_> = (0..200).map(|_| TcpStream::connect(&address).unwrap()).collect();
    assert_eq!(strangers[0].read(&mut [0]).unwrap_or(0), 0, "the oldest is closed");
    sandbox.assert_ends_well([sandbox.start_worker(""), sandbox.start_ingest(""), coordinator]);
}

#[test]
fn a_model_that_cannot_fit_is_refused_before_anything_is_written() {
    let sandbox = Sandbox::with_dataset();
    let huge = "style --data data --out run --preset thesis-512 --set model.thesis.width=4096 \
                --set model.thesis.layers=48 --set model.thesis.mlp=16384";
    for command in ["train", "serve coordinator"] {
        sandbox.fails(
            &format!("{command} {huge}"),
            USAGE_ERROR,
            &["6,852,495,409 weights", "a smaller --preset"],
        );
    }
    assert!(!sandbox.path("run").exists());
}

#[test]
fn the_largest_shard_is_trained_on() {
    let sandbox = Sandbox::new();
    let moves = "Nf3 Nf6 Ng1 Ng8 ".repeat(90);
    let games: String =
        (0..20).map(|index| game_between("alder", &format!("birch{index}"), &moves)).collect();
    sandbox.write("long.pgn", games);
    sandbox.json("ingest long.pgn --select all --out data");
    // 1,024 games of 361 positions are 35 MB.
    let flags = "--set batch.examples=1024 --set batch.shards=1 --set validate.every=0 --set train.reserve=0 \
                 --set train.holdout=0";
    assert_eq!(
        sandbox.first_row(&format!("train outcome --data data --out run --steps 1 {flags}"))["steps"],
        1
    );
}

#[test]
fn an_empty_token_file_is_replaced() {
    let sandbox = Sandbox::with_dataset();
    let train = format!("train style --data data --out run {TINY} --set schedule.kind=constant");
    sandbox.json(&format!("{train} --steps 1"));
    fs::write(sandbox.path("run/token"), "").unwrap();
    sandbox.json(&format!("{train} --steps 2"));
    assert_eq!(sandbox.read("run/token").len(), 32);
}
