//! `train`: stopping, resuming, and what may change in between.

use std::fs;

use chessprint_store::SavedModel;

use crate::support::{Sandbox, TINY, wait_until};

const STEPS: u64 = 400;

fn train(out: &str, more: &str) -> String {
    format!("train style --data data --out {out} {TINY} {more}")
}

fn model(sandbox: &Sandbox, run: &str) -> Vec<u8> {
    sandbox.read(&format!("{run}/model.safetensors"))
}

#[test]
fn a_killed_run_resumes_from_its_checkpoint_and_ends_on_the_same_bytes() {
    let sandbox = Sandbox::with_dataset();
    for optimiser in ["adamw", "sgd"] {
        let (whole, killed) = (format!("whole-{optimiser}"), format!("killed-{optimiser}"));
        let flags = format!("--steps {STEPS} --set optimiser.kind={optimiser}");
        sandbox.json(&train(&whole, &flags));

        let running =
            sandbox.spawn(&train(&killed, &format!("{flags} --threads 1 --set runtime.checkpoint_steps=20")));
        wait_until(|| sandbox.steps(&killed).len() > 25);
        drop(running);
        assert!(!sandbox.path(&killed).join("model.safetensors").exists(), "the kill came too late");

        let (_, log) = sandbox.text(&train(&killed, &format!("{flags} --threads 3")));
        assert!(log.contains("resuming after step"), "{log}");
        assert!(model(&sandbox, &killed) == model(&sandbox, &whole));
        assert_eq!(sandbox.steps(&killed), (1..=STEPS).collect::<Vec<_>>());
    }
}

#[test]
#[cfg(unix)]
fn sigterm_saves_the_current_step_and_asks_to_be_run_again() {
    let sandbox = Sandbox::with_dataset();
    let mut running = sandbox.spawn(&train("run", "--steps 1000000"));
    wait_until(|| sandbox.steps("run").len() > 5);
    std::process::Command::new("sh").args(["-c", &format!("kill {}", running.0.id())]).status().unwrap();
    assert_eq!(running.0.wait().unwrap().code(), Some(75));
    assert_eq!(
        sandbox.list("run/checkpoints"),
        [format!("step-{:08}.safetensors", sandbox.steps("run").len())]
    );
}

#[test]
fn more_steps_are_allowed_where_the_schedule_is_unchanged() {
    let sandbox = Sandbox::with_dataset();
    let constant = |out, steps| {
        train(out, &format!("--steps {steps} --set schedule.kind=constant --set runtime.checkpoint_steps=20"))
    };
    sandbox.json(&constant("whole", 60));
    sandbox.json(&constant("extended", 40));
    // A damaged checkpoint costs only the steps since the one before.
    sandbox.write("extended/checkpoints/step-00000040.safetensors", "damaged");
    let (_, log) = sandbox.text(&constant("extended", 60));
    assert!(log.contains("damaged") && log.contains("resuming after step 20"), "{log}");
    assert!(model(&sandbox, "extended") == model(&sandbox, "whole"));
    assert_eq!(sandbox.list("extended/checkpoints").len(), 2);
}

#[test]
fn any_other_change_is_refused_by_name() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&train("run", "--steps 40"));
    let before = (model(&sandbox, "run"), sandbox.read("run/config.toml"));
    sandbox.fails(
        &train("run", "--steps 50"),
        2,
        &["train.steps was 40 and is now 50", "schedule", "--init run"],
    );
    sandbox.fails(&train("run", "--steps 40 --seed 2"), 2, &["train.seed was 1 and is now 2"]);
    sandbox.json("ingest dumps --until 2022-02 --out other");
    sandbox.fails(
        &train("run", "--steps 40").replace("--data data", "--data other"),
        2,
        &["the dataset is not"],
    );
    // The same dataset elsewhere is no change.
    fs::rename(sandbox.path("data"), sandbox.path("moved")).unwrap();
    sandbox.json(&train("run", "--steps 40").replace("--data data", "--data moved"));
    assert!(before == (model(&sandbox, "run"), sandbox.read("run/config.toml")));
}

#[test]
fn init_starts_from_another_runs_network_and_weights() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&train("first", "--steps 200"));
    // A step at a rate of zero leaves the weights as they began.
    let still = "--steps 1 --set optimiser.learning_rate=0";
    sandbox.json(&format!("train style --data data --out tuned --init first {still}"));
    sandbox.json(&train("fresh", still));
    let weights = |run: &str| {
        let mut arrays = SavedModel::decode(&model(&sandbox, run), run).unwrap().arrays;
        ["features.weight", "reader.weight", "projection.weight", "ge2e.scale"]
            .map(|name| arrays.remove(name).unwrap())
    };
    assert!(weights("tuned") == weights("first") && weights("fresh") != weights("first"));
    sandbox.fails(
        &train("wider", "--init first --set model.embedding=32"),
        2,
        &["model.embedding is 16 in first and 32 here"],
    );
}

#[test]
fn a_diverging_run_stops_with_the_setting_to_change() {
    let sandbox = Sandbox::with_dataset();
    let flags = "--set optimiser.learning_rate=1000 --set optimiser.weight_decay=1000";
    let output = sandbox.command(&train("run", flags)).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("lower optimiser.learning_rate"));
    assert!(!sandbox.path("run/model.safetensors").exists());
}
