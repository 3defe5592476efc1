//! A finished run's model and metrics survive whatever is asked of it next, and whatever has been lost from it.

use std::fs;

use crate::support::{FAILURE, Sandbox, TINY, USAGE_ERROR, assert_contains, checkpoint_name, wait_until};

const MODEL: &str = "run/model.safetensors";
const METRICS: &str = "run/metrics.jsonl";

fn train(steps: u64) -> String {
    format!("train style --data data --out run {TINY} --set schedule.kind=constant --steps {steps}")
}

/// With a run of eight steps.
fn with_finished_run() -> Sandbox {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&train(8));
    sandbox
}

fn flip_last_bit(sandbox: &Sandbox, file: &str) {
    let mut bytes = sandbox.read(file);
    *bytes.last_mut().unwrap() ^= 1;
    sandbox.write(file, bytes);
}

#[test]
fn without_its_checkpoints_it_is_still_finished_and_takes_no_other_length() {
    let sandbox = with_finished_run();
    let before = [MODEL, METRICS].map(|file| sandbox.read(file));
    flip_last_bit(&sandbox, &format!("run/checkpoints/{}", checkpoint_name(8)));
    assert_eq!(sandbox.first_row(&train(8))["steps"], 8);

    fs::remove_dir_all(sandbox.path("run/checkpoints")).unwrap();
    sandbox.fails(&train(5), USAGE_ERROR, &["8 steps already taken"]);
    sandbox.fails(&train(12), USAGE_ERROR, &["finished at step 8", "no checkpoint", "--init run"]);
    assert_eq!(sandbox.first_row(&train(8))["steps"], 8);
    assert!([MODEL, METRICS].map(|file| sandbox.read(file)) == before);
}

#[test]
fn a_damaged_model_is_made_again_from_its_checkpoint_or_else_left_alone() {
    let sandbox = with_finished_run();
    let before = [MODEL, METRICS].map(|file| sandbox.read(file));
    flip_last_bit(&sandbox, MODEL);
    assert_contains(&sandbox.stderr(&train(8)), "made again from the last checkpoint");
    assert!([MODEL, METRICS].map(|file| sandbox.read(file)) == before);

    flip_last_bit(&sandbox, MODEL);
    fs::remove_dir_all(sandbox.path("run/checkpoints")).unwrap();
    sandbox.fails(&train(8), FAILURE, &["model.safetensors is damaged", "restore its model"]);
    assert!(sandbox.read(METRICS) == before[1]);
}

#[test]
fn damaged_metrics_do_not_change_how_long_it_trained() {
    let sandbox = with_finished_run();
    let damaged = sandbox.read_text(METRICS).lines().take(2).collect::<Vec<_>>().join("\n") + "\n\0\0";
    sandbox.write(METRICS, &damaged);
    let (summary, warnings) = sandbox.text(&train(8));
    assert_contains(&summary, "Trained for 8 steps");
    assert_contains(&warnings, "metrics.jsonl lacks 6 steps");
    assert_eq!(sandbox.read_text(METRICS), damaged);
}

#[test]
fn changed_settings_are_noticed() {
    let sandbox = with_finished_run();
    sandbox.write(
        "run/config.toml",
        sandbox.read_text("run/config.toml").replace("split_seed = ", "split_seed = 1"),
    );
    sandbox.fails("evaluate run", FAILURE, &["config.toml is damaged, or has been edited"]);
}

#[test]
fn a_checkpoint_of_a_newer_format_is_not_called_damaged() {
    let sandbox = with_finished_run();
    let checkpoint = format!("run/checkpoints/{}", checkpoint_name(8));
    let header = br#"{"__metadata__":{"chessprint":"{\"format_version\":1000}"}}"#;
    sandbox.write(&checkpoint, [&(header.len() as u64).to_le_bytes()[..], header].concat());
    sandbox.fails(&train(12), FAILURE, &[&checkpoint, "upgrade chessprint"]);
}

#[test]
fn once_made_longer_it_is_not_finished_and_keeps_its_earlier_model() {
    let sandbox = with_finished_run();
    let model = sandbox.read(MODEL);
    let longer = sandbox.spawn(&train(1_000_000));
    wait_until(|| sandbox.steps("run").len() > 8);
    longer.kill();
    assert!(sandbox.read(MODEL) == model);
    assert_contains(&sandbox.stderr("evaluate run"), "its earlier model, of step 8");

    let run = chessprint_store::Run::open(&sandbox.path("run")).unwrap();
    assert!(!run.is_finished().unwrap());
    let mut waiter = sandbox.spawn("wait --model run");
    sandbox.json(&train(20));
    assert_eq!(waiter.exit_status(), Some(0));
}
