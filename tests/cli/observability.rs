//! What a live run shows of itself: its status, its metrics, its traces and its logs.

use std::{net::TcpListener, process::Stdio};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use crate::{
    cluster::{JOB, JOIN_FLAGS, TOKEN, signal},
    support::{
        FAILURE, Running, Sandbox, TINY, array, assert_contains, lines, number, succeeded, text, wait_until,
    },
};

fn request(address: &str, path: &str) -> RequestBuilder {
    chessprint_store::s3::prepare_tls();
    Client::builder().no_proxy().build().unwrap().get(format!("http://{address}{path}"))
}

/// The body of the response to a GET with the cluster's token.
fn get(address: &str, path: &str) -> String {
    request(address, path).bearer_auth(TOKEN).send().unwrap().text().unwrap()
}

/// The value of a Prometheus metric. `name` has its labels, and lacks the prefix `chessprint_`.
fn metric(address: &str, name: &str) -> f64 {
    let metrics = get(address, "/metrics");
    let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("chessprint_{name} ")));
    value.unwrap_or_else(|| panic!("{name} is not in {metrics}")).parse().unwrap()
}

fn status(sandbox: &Sandbox) -> Value {
    sandbox.first_row("status .")
}

#[test]
fn status_and_metrics_follow_the_run_and_need_the_token() {
    let sandbox = Sandbox::for_cluster();
    let coordinator = sandbox.start(&format!(
        "serve coordinator {JOB} --out run --set validate.every=5 --listen 127.0.0.1:0 {JOIN_FLAGS}"
    ));
    let address = sandbox.wait_for_address();
    assert!(text(&status(&sandbox)["bottleneck"]).starts_with("No worker"));
    assert_data_needs_the_token(&address);

    let _members = [sandbox.start_ingest(""), sandbox.start_worker(""), sandbox.start_worker("")];
    wait_until(|| workers_that_have_reduced(&status(&sandbox)) == 2);
    sandbox.wait_for_steps(12);
    assert_status_shows_training(&sandbox, &address);
    assert_each_service_has_metrics(&address);

    coordinator.kill();
    sandbox.fails("status .", FAILURE, &["no status from a coordinator"]);
}

fn assert_data_needs_the_token(address: &str) {
    for (path, code) in
        [("/status", 401), ("/targets", 401), ("/metrics", 401), ("/", 200), ("/healthz", 200)]
    {
        let response = request(address, path).send().unwrap();
        assert_eq!(response.status().as_u16(), code, "{path}");
        response.text().unwrap();
    }
}

/// How many workers have reported time spent in the all-reduce.
fn workers_that_have_reduced(status: &Value) -> usize {
    array(&status["workers"]).iter().filter(|worker| worker["phases"]["reduce"].as_f64() > Some(0.0)).count()
}

fn assert_status_shows_training(sandbox: &Sandbox, address: &str) {
    let status = status(sandbox);
    assert_eq!(status["state"], "training");
    assert_eq!(status["workers"][0]["shards"], 3);
    assert_eq!(status["workers"][1]["shards"], 4);
    assert!(number(&status["seconds_left"]) > 0.0, "{status}");
    assert!(number(&status["validation"][0]["loss"]) > 0.0, "{status}");

    let summary = sandbox.stdout(&format!("status {address} --token-file token"));
    assert_contains(&summary, "2 workers, 1 ingest service");
}

/// The coordinator lists the other services' addresses as Prometheus targets.
fn assert_each_service_has_metrics(coordinator: &str) {
    let groups: Value = serde_json::from_str(&get(coordinator, "/targets")).unwrap();
    let worker = text(&groups[0]["targets"][0]);
    let ingest = text(&groups[1]["targets"][0]);
    // The gauge is absent until the coordinator first samples it.
    wait_until(|| get(coordinator, "/metrics").contains("\nchessprint_workers{role=\"team\"} 2\n"));
    assert!(metric(&worker, "phase_seconds_total{phase=\"backward\"}") > 0.0);
    assert!(metric(&worker, "memory_bytes") > 1e6);
    // At least 12 steps, of 15 windows each.
    assert!(metric(&ingest, "windows_served_total") >= 12.0 * 15.0);
}

#[test]
fn a_lingering_coordinator_shows_that_the_loss_is_not_finite() {
    let sandbox = Sandbox::for_cluster();
    let mut coordinator = sandbox.start_coordinator(
        "--set optimiser.learning_rate=1000 --set optimiser.weight_decay=1000 --set services.linger_seconds=600",
    );
    let _ingest = sandbox.start_ingest("");
    let mut worker = sandbox.start_worker("");
    sandbox.assert_exits(&mut worker, FAILURE);
    assert!(!metric(&sandbox.wait_for_address(), "loss").is_finite());
    assert_contains(&text(&status(&sandbox)["bottleneck"]), "not finite");
    signal("TERM", coordinator.id());
    sandbox.assert_exits(&mut coordinator, FAILURE);
}

/// Runs a command that exports every trace to `collector`, and returns its log, which is in JSON.
fn traced_log(sandbox: &Sandbox, words: &str, collector: &TcpListener, protocol: &str) -> Vec<Value> {
    let mut command = sandbox.command(words);
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.local_addr().unwrap()))
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        .env("OTEL_TRACES_SAMPLER", "parentbased_always_on")
        .env("CHESSPRINT_LOG", "chessprint=debug")
        .env("CHESSPRINT_LOG_FORMAT", "json");
    let (_, log) = succeeded(command.output().unwrap());
    lines(&log)
}

fn has_trace_id(line: &Value) -> bool {
    line["trace_id"].as_str().is_some_and(|id| id.len() == 32)
}

#[test]
fn an_unresponsive_collector_changes_nothing_and_json_logs_carry_the_trace() {
    let sandbox = Sandbox::with_dataset();
    let train = format!("train style --data data --steps 60 {TINY} --workers 2");
    sandbox.json(&format!("{train} --out quiet --set validate.every=0"));

    // It takes connections and never answers.
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    for (out, protocol) in [("http", "http/protobuf"), ("grpc", "grpc")] {
        let log = traced_log(&sandbox, &format!("{train} --out {out}"), &collector, protocol);
        assert!(log.iter().any(|line| line["message"] == "saved step 60" && has_trace_id(line)), "{log:?}");
        sandbox.assert_same_model(out, "quiet");
    }

    // These runs validated and the quiet one did not, so validation changes nothing either.
    let records = lines(&sandbox.read_text("grpc/metrics.jsonl"));
    let validated = records.iter().filter(|record| record["validation_loss"].is_f64());
    let validated_steps: Vec<_> = validated.map(|record| record["step"].clone()).collect();
    assert_eq!(validated_steps, [50, 60]);
}

#[test]
fn jobs_that_start_together_wait_for_each_other() {
    let sandbox = Sandbox::with_dataset();
    let mut waiter = sandbox.start("wait --data later");
    sandbox.wait_for_log("waiting for later/manifest.json", 1);
    // In reverse order, so that each has to wait.
    let _stages = ["merge", "extract", "select", "census"].map(|stage| {
        let mut command = sandbox.command(&format!("ingest dumps --out later --wait --stage {stage}"));
        Running(command.stdout(Stdio::null()).spawn().unwrap())
    });
    sandbox.assert_exits(&mut waiter, 0);
    assert_eq!(sandbox.json("players later"), sandbox.json("players data"));
}
