//! Datasets and runs on a real S3 server, which `.ci/s3` starts. It has a bucket called `tests`.

use std::path::Path;

use chessprint_store::{Location, MetricsLog, Run};

use crate::{
    cluster::{JOB, STEPS, assert_is_reference_model},
    parquet_copy::to_parquet,
    support::{FAILURE, Sandbox, USAGE_ERROR, assert_contains, simulated_month, wait_until},
};

/// A prefix that no other test or earlier run has used.
fn fresh_prefix(sandbox: &Sandbox) -> String {
    // Without an endpoint, a client would contact Amazon's.
    let endpoint = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    assert!(endpoint.starts_with("http://127.0.0.1:"), "run .ci/s3");
    let folder = sandbox.path("");
    let unique_name = folder.file_name().unwrap().to_string_lossy();
    format!("s3://tests/{}", unique_name.trim_start_matches('.'))
}

#[test]
#[ignore = "needs an S3 server"]
fn ingest_in_stages_then_a_killed_run_all_on_s3() {
    let sandbox = Sandbox::for_cluster();
    let prefix = fresh_prefix(&sandbox);
    let data = format!("{prefix}/data");
    let out = format!("{prefix}/run");
    assert_ingests_in_stages(&sandbox, &data);

    let job = JOB.replace("--data data", &format!("--data {data}"));
    let train =
        format!("train {job} --out {out} --steps {STEPS} --workers 2 --set runtime.checkpoint_steps=20");
    let run = Run::at(Path::new(&out)).unwrap();
    assert_resumes_past_a_damaged_checkpoint(&sandbox, &train, &run);

    assert!(!sandbox.json(&format!("evaluate {out}")).is_empty());
    assert!(run.folder().join("report.html").exists().unwrap());
    sandbox.json(&format!("enroll dumps --model {out} --out gallery"));
    sandbox.fails(&format!("train {job} --out {data}"), USAGE_ERROR, &["not a chessprint run"]);
    sandbox.fails(&format!("run dumps --out {out}"), USAGE_ERROR, &["can be on S3: give --out a folder"]);
}

/// Ingests into `data` one stage at a time, which must give the same players as the dataset on disk.
fn assert_ingests_in_stages(sandbox: &Sandbox, data: &str) {
    for stage in [
        "census --part 0/2",
        "census --part 1/2",
        "select",
        "extract --part 1/2",
        "extract --part 0/2",
        "merge",
    ] {
        sandbox.json(&format!("ingest dumps --out {data} --stage {stage}"));
    }
    assert_eq!(sandbox.first_row(&format!("ingest dumps --out {data} --stage census"))["sources_read"], 0);
    assert_eq!(sandbox.json(&format!("players {data}")), sandbox.json("players data"));
}

/// Kills the `train` command, damages its newest checkpoint, and repeats it.
fn assert_resumes_past_a_damaged_checkpoint(sandbox: &Sandbox, train: &str, run: &Run) {
    let running = sandbox.start(train);
    wait_until(|| run.checkpoints().steps().unwrap().len() >= 2);
    sandbox.fails(train, FAILURE, &["another process"]);
    running.kill();
    let newest = run.checkpoints().steps().unwrap()[0];
    assert!(newest < STEPS);
    run.checkpoints().at(newest).write(b"damaged").unwrap();

    let log = sandbox.stderr(train);
    assert_contains(&log, "damaged");
    assert_contains(&log, &format!("resuming after step {}", newest - 20));
    assert_is_reference_model(&run.model().read().unwrap());
    assert!(MetricsLog::read(&run.metrics()).unwrap().iter().map(|record| record.step).eq(1..=STEPS));
    assert_eq!(run.checkpoints().steps().unwrap(), [STEPS, STEPS - 20]);
}

#[test]
#[ignore = "needs an S3 server"]
fn a_large_file_goes_in_parts_and_only_one_writer_creates_a_file() {
    let folder = Location::parse(Path::new(&fresh_prefix(&Sandbox::new()))).unwrap();
    let large = folder.join("large");
    let bytes: Vec<_> = (0..40_000_000_u32).map(|index| (index % 251) as u8).collect();
    large.write(&bytes).unwrap();
    assert!(large.read().unwrap() == bytes);

    let once = folder.join("once");
    assert!(once.write_new(b"a").unwrap());
    assert!(!once.write_new(b"b").unwrap());
    assert_eq!(once.read().unwrap(), b"a");
    assert_eq!(folder.list().unwrap().len(), 2);
}

#[test]
#[ignore = "needs an S3 server"]
fn parquet_and_a_dataset_on_s3_are_sources() {
    let sandbox = Sandbox::new();
    let prefix = fresh_prefix(&sandbox);
    let pgn = simulated_month("2022-01", 300);
    Location::parse(Path::new(&prefix)).unwrap().join("games.parquet").write(&to_parquet(&pgn, 100)).unwrap();
    sandbox.write("games.pgn", pgn);
    sandbox.json("ingest games.pgn --out expected");

    sandbox.json(&format!("ingest {prefix}/games.parquet --out {prefix}/data"));
    sandbox.json(&format!("ingest {prefix}/data --out again"));
    assert_eq!(sandbox.fingerprint("again"), sandbox.fingerprint("expected"));
}
