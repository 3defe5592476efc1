//! The status tells the truth: of a run that is stalled, that has ended, or whose coordinator has gone.

use std::fs;

use serde_json::Value;

use crate::{
    cluster::{JOB, JOIN_FLAGS, TOKEN, signal},
    support::{
        FAILURE, INTERRUPTED, Running, Sandbox, array, assert_contains, lines, number, text, wait_until,
    },
};

const QUICK_STALL: &str = "--set services.stall_seconds=1";

fn status(sandbox: &Sandbox) -> Value {
    sandbox.first_row("status .")
}

fn event_kinds(status: &Value) -> Vec<String> {
    array(&status["events"]).iter().map(|event| text(&event["kind"])).collect()
}

/// A coordinator, an ingest service and a worker, once they have taken a step.
fn start_run(sandbox: &Sandbox, flags: &str) -> [Running; 3] {
    let services =
        [sandbox.start_endless_coordinator(flags), sandbox.start_ingest(""), sandbox.start_worker("")];
    wait_until(|| !sandbox.steps("run").is_empty());
    services
}

#[test]
fn a_run_without_data_is_stalled_until_it_has_some() {
    let sandbox = Sandbox::for_cluster();
    let [_coordinator, ingest, _worker] = start_run(&sandbox, QUICK_STALL);
    ingest.kill();
    sandbox.wait_for_log("s. No ingest service is connected", 1);
    let stalled = status(&sandbox);
    assert_eq!(stalled["state"], "stalled");
    assert!(number(&stalled["stalled_seconds"]) >= 1.0);
    assert_eq!(stalled["steps_per_second"], 0.0);
    assert_eq!(stalled["workers"][0]["state"], "stalled");
    assert!(stalled["seconds_left"].is_null());
    sandbox.fails("status . --check", FAILURE, &["is stalled", "No ingest service"]);

    let _ingest = sandbox.start_ingest("");
    wait_until(|| status(&sandbox)["state"] == "training");
    let kinds = event_kinds(&status(&sandbox)).join(" ");
    assert_contains(&kinds, "lost stalled joined recovered");
}

#[test]
fn a_run_that_stays_stalled_is_saved_and_frees_its_workers() {
    let sandbox = Sandbox::for_cluster();
    let [mut coordinator, ingest, mut worker] =
        start_run(&sandbox, &format!("{QUICK_STALL} --set services.give_up_seconds=5"));
    ingest.kill();
    sandbox.assert_exits(&mut worker, FAILURE);
    sandbox.assert_exits(&mut coordinator, FAILURE);

    let failed = sandbox.first_row("status run");
    assert_eq!(failed["state"], "failed");
    assert_eq!(failed["saved"], sandbox.steps("run").len());
    sandbox.fails(
        "status run --check",
        FAILURE,
        &["has failed", "services.give_up_seconds", "No ingest service"],
    );
}

#[test]
fn the_run_alone_gives_a_status_through_a_kill_a_restart_and_a_stop() {
    let sandbox = Sandbox::for_cluster();
    let [coordinator, _ingest, _worker] = start_run(&sandbox, "");
    // The token is not in the run's folder, so this is the status that the coordinator stores there.
    wait_until(|| number(&sandbox.first_row("status run")["step"]) > 0.0);
    assert_eq!(sandbox.first_row("status run")["state"], "training");

    coordinator.kill();
    let output = sandbox.command("status run --json").output().unwrap();
    assert_eq!(output.status.code(), Some(FAILURE));
    let abandoned = lines(&String::from_utf8(output.stdout).unwrap()).remove(0);
    assert_eq!(abandoned["state"], "stalled");
    assert_eq!(abandoned["workers"][0]["state"], "unknown");

    let steps = sandbox.steps("run").len();
    let mut coordinator = sandbox.start_endless_coordinator("");
    wait_until(|| sandbox.steps("run").len() > steps + 20);
    signal("TERM", coordinator.id());
    sandbox.assert_exits(&mut coordinator, INTERRUPTED);
    let stopped = sandbox.first_row("status run --check");
    assert_eq!(stopped["state"], "stopped");
    let kinds = event_kinds(&stopped).join(" ");
    assert!(kinds.starts_with("started joined joined restarted joined"), "{kinds}");
    assert!(kinds.ends_with("checkpoint stopped"), "{kinds}");

    // Nothing then shows that the run was stopped on purpose.
    std::fs::remove_file(sandbox.path("run/status.json")).unwrap();
    sandbox.fails("status run --check", FAILURE, &["is unfinished"]);
}

#[test]
fn a_finished_run_has_a_status_even_without_the_stored_one() {
    let sandbox = Sandbox::with_model();
    assert_eq!(event_kinds(&sandbox.first_row("status run")).last().unwrap(), "finished");
    fs::remove_file(sandbox.path("run/status.json")).unwrap();
    assert_contains(&sandbox.stdout("status run --check"), "has finished: step 20 of 20");
    sandbox.fails("status dumps", FAILURE, &["dumps holds no run"]);
}

#[test]
fn train_takes_the_token_from_the_variable() {
    let sandbox = Sandbox::for_cluster();
    let mut train = sandbox.command(&format!("train {JOB} --out run --steps 100000000"));
    let _train =
        Running(train.env("CHESSPRINT_TOKEN", TOKEN).stderr(std::process::Stdio::null()).spawn().unwrap());
    wait_until(|| !sandbox.steps("run").is_empty());
    let address = sandbox.read_text("run/address");
    assert_eq!(sandbox.first_row(&format!("status {address} --token-file token"))["state"], "training");
}

#[test]
fn a_coordinator_that_stays_tells_latecomers_that_the_run_has_finished() {
    let sandbox = Sandbox::for_cluster();
    sandbox.json(&format!("train {JOB} --out run --steps 2"));
    let mut coordinator = sandbox.start(&format!(
        "serve coordinator {JOB} --out run --steps 2 --listen 127.0.0.1:0 {JOIN_FLAGS} --set services.stay_when_finished=true"
    ));
    sandbox.assert_exits(&mut sandbox.start_worker(""), 0);
    assert_eq!(sandbox.first_row("status address --token-file token")["state"], "finished");
    signal("TERM", coordinator.id());
    sandbox.assert_exits(&mut coordinator, 0);
}
