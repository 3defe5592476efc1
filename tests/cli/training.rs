//! `train`: stopping, resuming, and what may change in between.

use std::fs;

use chessprint_store::{Array, SavedModel};

use crate::support::{FAILURE, Sandbox, TINY, USAGE_ERROR, assert_contains, wait_until};

const STEPS: u64 = 400;

fn train_command(out: &str, flags: &str) -> String {
    format!("train style --data data --out {out} {TINY} {flags}")
}

#[test]
fn a_killed_run_resumes_from_its_checkpoint_and_produces_a_bit_identical_model() {
    let sandbox = Sandbox::with_dataset();
    for optimiser in ["adamw", "sgd"] {
        let whole = format!("whole-{optimiser}");
        let killed = format!("killed-{optimiser}");
        let flags = format!("--steps {STEPS} --set optimiser.kind={optimiser}");
        sandbox.json(&train_command(&whole, &flags));

        let running = sandbox.spawn(&train_command(
            &killed,
            &format!("{flags} --threads 1 --set runtime.checkpoint_steps=20"),
        ));
        wait_until(|| sandbox.steps(&killed).len() > 25);
        // A checkpoint is written while the steps go on, so it may still be on its way.
        let checkpoints = format!("{killed}/checkpoints");
        let is_checkpoint = |name: &String| name.starts_with("step-") && name.ends_with(".safetensors");
        wait_until(|| {
            sandbox.path(&checkpoints).exists() && sandbox.list(&checkpoints).iter().any(is_checkpoint)
        });
        running.kill();
        assert!(!sandbox.path(&killed).join("model.safetensors").exists(), "the kill came too late");

        let log = sandbox.stderr(&train_command(&killed, &format!("{flags} --threads 3")));
        assert_contains(&log, "resuming after step");
        sandbox.assert_same_model(&killed, &whole);
        assert_eq!(sandbox.steps(&killed), (1..=STEPS).collect::<Vec<_>>());
    }
}

#[test]
#[cfg(unix)]
fn sigterm_saves_the_current_step_and_asks_to_be_run_again() {
    use crate::{
        cluster::signal,
        support::{INTERRUPTED, checkpoint_name},
    };

    let sandbox = Sandbox::with_dataset();
    let mut running = sandbox.spawn(&train_command("run", "--steps 1000000"));
    wait_until(|| sandbox.steps("run").len() > 5);
    signal("TERM", running.id());
    assert_eq!(running.exit_status(), Some(INTERRUPTED));
    assert_eq!(sandbox.list("run/checkpoints"), [checkpoint_name(sandbox.steps("run").len())]);
}

#[test]
fn more_steps_are_allowed_where_the_schedule_is_unchanged() {
    let sandbox = Sandbox::with_dataset();
    let flags = "--set schedule.kind=constant --set runtime.checkpoint_steps=20";
    sandbox.json(&train_command("whole", &format!("--steps 60 {flags}")));
    sandbox.json(&train_command("extended", &format!("--steps 40 {flags}")));
    // A damaged checkpoint costs only the steps since the one before.
    sandbox.write("extended/checkpoints/step-00000040.safetensors", "damaged");
    let log = sandbox.stderr(&train_command("extended", &format!("--steps 60 {flags}")));
    assert_contains(&log, "damaged");
    assert_contains(&log, "resuming after step 20");
    sandbox.assert_same_model("extended", "whole");
    assert_eq!(sandbox.list("extended/checkpoints").len(), 2);
}

#[test]
fn any_other_change_is_refused_by_name() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&train_command("run", "--steps 40"));
    let model = sandbox.read_model("run");
    let config = sandbox.read_text("run/config.toml");
    sandbox.fails(
        &train_command("run", "--steps 50"),
        USAGE_ERROR,
        &["train.steps was 40 and is now 50", "schedule", "--init run"],
    );
    sandbox.fails(
        &train_command("run", "--steps 40 --seed 2"),
        USAGE_ERROR,
        &["train.seed was 1 and is now 2"],
    );
    sandbox.json("ingest dumps --until 2022-02 --out other");
    sandbox.fails(
        &train_command("run", "--steps 40").replace("--data data", "--data other"),
        USAGE_ERROR,
        &["the dataset is not"],
    );
    // The same dataset elsewhere is no change.
    fs::rename(sandbox.path("data"), sandbox.path("moved")).unwrap();
    sandbox.json(&train_command("run", "--steps 40").replace("--data data", "--data moved"));
    assert!(sandbox.read_model("run") == model);
    assert_eq!(sandbox.read_text("run/config.toml"), config);
}

/// Four parameters of a run's model, from its input to its loss.
fn weights(sandbox: &Sandbox, run: &str) -> [Array; 4] {
    let mut arrays = SavedModel::decode(&sandbox.read_model(run), run).unwrap().arrays;
    ["features.weight", "reader.weight", "projection.weight", "ge2e.scale"]
        .map(|name| arrays.remove(name).unwrap())
}

#[test]
fn init_starts_from_another_runs_network_and_weights() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&train_command("first", "--steps 200"));
    // A step at a learning rate of zero leaves the weights as they began.
    let no_update = "--steps 1 --set optimiser.learning_rate=0";
    sandbox.json(&format!("train style --data data --out tuned --init first {no_update}"));
    sandbox.json(&train_command("fresh", no_update));
    assert!(weights(&sandbox, "tuned") == weights(&sandbox, "first"));
    assert!(weights(&sandbox, "fresh") != weights(&sandbox, "first"));
    sandbox.fails(
        &train_command("wider", "--init first --set model.embedding=32"),
        USAGE_ERROR,
        &["model.embedding is 16 in first and 32 here"],
    );
}

#[test]
fn a_diverging_run_stops_with_the_setting_to_change() {
    let sandbox = Sandbox::with_dataset();
    let flags = "--set optimiser.learning_rate=1000 --set optimiser.weight_decay=1000";
    let output = sandbox.command(&train_command("run", flags)).output().unwrap();
    assert_eq!(output.status.code(), Some(FAILURE));
    assert_contains(&String::from_utf8(output.stderr).unwrap(), "lower optimiser.learning_rate");
    assert!(!sandbox.path("run/model.safetensors").exists());
}
