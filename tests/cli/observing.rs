//! What a live run shows of itself: its status, its metrics, its traces and its logs.

use std::{net::TcpListener, process::Stdio};

use serde_json::Value;

use crate::{
    cluster::JOB,
    support::{Running, Sandbox, TINY, lines, succeeded, wait_until},
};

/// The status and the body, with the cluster's token or without any.
fn get(address: &str, path: &str, has_token: bool) -> (u16, String) {
    chessprint_store::s3::prepare_tls();
    let request = reqwest::blocking::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .get(format!("http://{address}{path}"));
    let answer = if has_token { request.bearer_auth("0123456789abcdef") } else { request }.send().unwrap();
    (answer.status().as_u16(), answer.text().unwrap())
}

fn metric(address: &str, name: &str) -> f64 {
    let text = get(address, "/metrics", true).1;
    let value = text.lines().find_map(|line| line.strip_prefix(&format!("chessprint_{name} ")));
    value.unwrap_or_else(|| panic!("{name} is not in {text}")).parse().unwrap()
}

fn address(sandbox: &Sandbox) -> String {
    wait_until(|| sandbox.path("address").exists());
    String::from_utf8(sandbox.read("address")).unwrap().trim().into()
}

#[test]
fn status_and_metrics_follow_the_run_and_need_the_token() {
    let sandbox = Sandbox::for_cluster();
    let coordinator = sandbox.start(&format!(
        "serve coordinator {JOB} --out run --set validate.every=5 --listen 127.0.0.1:0 --rendezvous address --token-file token"
    ));
    let (address, status) = (address(&sandbox), || sandbox.json("status .").remove(0));
    assert!(status()["bottleneck"].as_str().unwrap().starts_with("No worker"));
    assert_eq!(
        ["/status", "/targets", "/metrics", "/", "/healthz"].map(|path| get(&address, path, false).0),
        [401, 401, 401, 200, 200]
    );

    let _members = [sandbox.ingest(""), sandbox.worker(""), sandbox.worker("")];
    wait_until(|| {
        status()["workers"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|worker| worker["phases"]["reduce"].as_f64() > Some(0.0))
            .count()
            == 2
    });
    sandbox.advance(12);
    let status = status();
    assert_eq!(
        (&status["state"], &status["workers"][0]["shards"], &status["workers"][1]["shards"]),
        (&"training".into(), &3.into(), &4.into())
    );
    assert!(
        status["seconds_left"].as_f64() > Some(0.0) && status["validation"][0]["loss"].as_f64() > Some(0.0),
        "{status}"
    );
    assert!(
        sandbox
            .text(&format!("status {address} --token-file token"))
            .0
            .contains("2 workers, 1 ingest service")
    );

    let targets: Value = serde_json::from_str(&get(&address, "/targets", true).1).unwrap();
    let [worker, ingest] = [0, 1].map(|group| targets[group]["targets"][0].as_str().unwrap());
    // The gauge is absent until the coordinator first samples it.
    wait_until(|| get(&address, "/metrics", true).1.contains("\nchessprint_workers{role=\"team\"} 2\n"));
    assert!(
        metric(worker, "phase_seconds_total{phase=\"backward\"}") > 0.0
            && metric(worker, "memory_bytes") > 1e6
    );
    assert!(metric(ingest, "windows_served_total") >= 12.0 * 15.0);
    drop(coordinator);
    sandbox.fails("status .", 1, &["no status from a coordinator"]);
}

#[test]
fn a_lingering_coordinator_shows_that_the_loss_is_not_finite() {
    let sandbox = Sandbox::for_cluster();
    let flags = "--set optimiser.learning_rate=1000 --set optimiser.weight_decay=1000 --set services.linger_seconds=600";
    let (mut coordinator, _ingest, mut worker) =
        (sandbox.coordinator(flags), sandbox.ingest(""), sandbox.worker(""));
    sandbox.assert_exits(&mut worker, 1);
    assert!(!metric(&address(&sandbox), "loss").is_finite());
    assert!(sandbox.json("status .")[0]["bottleneck"].as_str().unwrap().contains("not finite"));
    crate::cluster::signal("TERM", coordinator.0.id());
    sandbox.assert_exits(&mut coordinator, 1);
}

#[test]
fn a_deaf_collector_changes_nothing_and_json_logs_carry_the_trace() {
    let sandbox = Sandbox::with_dataset();
    let train = |out: &str| format!("train style --data data --out {out} --steps 60 {TINY} --workers 2");
    sandbox.json(&format!("{} --set validate.every=0", train("quiet")));
    // It takes connections and never answers.
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    for protocol in ["http/protobuf", "grpc"] {
        let (out, endpoint) = (&protocol[..4], format!("http://{}", collector.local_addr().unwrap()));
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_TRACES_SAMPLER", "parentbased_always_on"),
            ("CHESSPRINT_LOG", "chessprint=debug"),
            ("CHESSPRINT_LOG_FORMAT", "json"),
        ];
        let log = lines(&succeeded(sandbox.command(&train(out)).envs(variables).output().unwrap()).1);
        assert!(
            log.iter().any(|line| line["message"] == "saved step 60"
                && line["trace_id"].as_str().is_some_and(|id| id.len() == 32)),
            "{log:?}"
        );
        assert!(sandbox.read(&format!("{out}/model.safetensors")) == sandbox.read("quiet/model.safetensors"));
    }
    let log = lines(&String::from_utf8(sandbox.read("grpc/metrics.jsonl")).unwrap());
    assert!(
        log.iter().filter(|line| line["validation_loss"].is_f64()).map(|line| &line["step"]).eq(&[50, 60])
    );
}

#[test]
fn jobs_that_start_together_wait_for_each_other() {
    let sandbox = Sandbox::with_dataset();
    let start = |words: &str| Running(sandbox.command(words).stdout(Stdio::null()).spawn().unwrap());
    let mut waiter = sandbox.start("wait --data later");
    sandbox.wait_for_log("waiting for later/manifest.json", 1);
    let _stages = ["merge", "extract", "select", "census"]
        .map(|stage| start(&format!("ingest dumps --out later --wait --stage {stage}")));
    sandbox.assert_exits(&mut waiter, 0);
    assert_eq!(sandbox.json("players later"), sandbox.json("players data"));
}
