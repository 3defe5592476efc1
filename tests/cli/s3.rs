//! Datasets and runs on a real S3 server, which `.ci/s3` starts. It has a bucket called `tests`.

use std::path::Path;

use chessprint_store::{Location, MetricsLog, Run};

use crate::{
    cluster::{JOB, STEPS, assert_undisturbed},
    support::{Sandbox, wait_until},
};

/// A prefix that no other test or earlier run has used. Without an endpoint, a client would look for Amazon's.
fn fresh_prefix(sandbox: &Sandbox) -> String {
    assert!(
        std::env::var("AWS_ENDPOINT_URL").is_ok_and(|url| url.starts_with("http://127.0.0.1:")),
        "run .ci/s3"
    );
    format!("s3://tests/{}", sandbox.path("").file_name().unwrap().to_string_lossy().trim_start_matches('.'))
}

#[test]
#[ignore = "needs an S3 server"]
fn ingest_in_stages_then_a_killed_run_all_on_s3() {
    let sandbox = Sandbox::for_cluster();
    let (data, out) = ["data", "run"].map(|name| format!("{}/{name}", fresh_prefix(&sandbox))).into();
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
    assert_eq!(sandbox.json(&format!("ingest dumps --out {data} --stage census"))[0]["sources_read"], 0);
    assert_eq!(sandbox.json(&format!("players {data}")), sandbox.json("players data"));

    let job = JOB.replace("--data data", &format!("--data {data}"));
    let train =
        format!("train {job} --out {out} --steps {STEPS} --workers 2 --set runtime.checkpoint_steps=20");
    let (run, running) = (Run::at(Path::new(&out)).unwrap(), sandbox.start(&train));
    wait_until(|| run.checkpoints().steps().unwrap().len() >= 2);
    sandbox.fails(&train, 1, &["another process"]);
    drop(running);
    let newest = run.checkpoints().steps().unwrap()[0];
    assert!(newest < STEPS);
    run.checkpoints().at(newest).write(b"damaged").unwrap();

    let (_, log) = sandbox.text(&train);
    assert!(
        log.contains("damaged") && log.contains(&format!("resuming after step {}", newest - 20)),
        "{log}"
    );
    assert_undisturbed(&run.model().read().unwrap());
    assert!(MetricsLog::read(&run.metrics()).unwrap().iter().map(|record| record.step).eq(1..=STEPS));
    assert_eq!(run.checkpoints().steps().unwrap(), [STEPS, STEPS - 20]);
    assert!(
        !sandbox.json(&format!("evaluate {out}")).is_empty()
            && run.folder().join("report.html").exists().unwrap()
    );
    sandbox.json(&format!("enroll dumps --model {out} --out gallery"));
    sandbox.fails(&format!("train {job} --out {data}"), 2, &["not a chessprint run"]);
    sandbox.fails(&format!("run dumps --out {out}"), 2, &["can be on S3: give --out a folder"]);
}

#[test]
#[ignore = "needs an S3 server"]
fn a_large_file_goes_in_parts_and_only_one_writer_creates_a_file() {
    let folder = Location::parse(Path::new(&fresh_prefix(&Sandbox::new()))).unwrap();
    let bytes: Vec<_> = (0..40_000_000_u32).map(|at| (at % 251) as u8).collect();
    folder.join("large").write(&bytes).unwrap();
    assert!(folder.join("large").read().unwrap() == bytes);
    assert_eq!([b"a", b"b"].map(|text| folder.join("once").write_new(text).unwrap()), [true, false]);
    assert_eq!((folder.join("once").read().unwrap(), folder.list().unwrap().len()), (b"a".into(), 2));
}
