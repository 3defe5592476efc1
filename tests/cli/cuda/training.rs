//! Each task trains on a GPU to the CPU's losses.

use super::doubles::{BF16, Doubles, F32, assert_same_in_bf16, assert_same_in_f32, losses};
use crate::{
    cluster::JOB,
    moves::SMALL,
    support::{Sandbox, TINY},
};

/// Runs a command on the CPU and on a GPU in each precision. `run` is where its log lies within `--out`.
#[track_caller]
fn assert_trains_as_on_the_cpu(sandbox: &Sandbox, command: &str, out: &str, run: &str) {
    let doubles = Doubles::new(sandbox);
    sandbox.json(&format!("{command} --out {out}-cpu --device cpu"));
    doubles.json(&format!("{command} --out {out}-f32 --device cuda:0 {F32}"));
    doubles.json(&format!("{command} --out {out}-bf16 --device cuda:0 {BF16}"));

    let on_cpu = losses(sandbox, &format!("{out}-cpu/{run}"));
    let in_f32 = losses(sandbox, &format!("{out}-f32/{run}"));
    let in_bf16 = losses(sandbox, &format!("{out}-bf16/{run}"));
    assert_same_in_f32(&in_f32, &on_cpu);
    assert_same_in_bf16(&in_bf16, &on_cpu);
    assert_ne!(in_bf16, in_f32, "{command}: the precision had no effect");
}

#[test]
fn run_trains_evaluates_and_enrols() {
    let sandbox = Sandbox::with_dataset();
    assert_trains_as_on_the_cpu(&sandbox, &format!("run dumps --steps 20 {TINY}"), "project", "run");
    let gallery_files = sandbox.list("project-cpu/gallery").len();
    for project in ["project-f32", "project-bf16"] {
        assert!(sandbox.path(&format!("{project}/run/report.json")).exists());
        assert_eq!(sandbox.list(&format!("{project}/gallery")).len(), gallery_files);
    }
}

#[test]
fn the_small_transformer_for_style_trains() {
    let small = "--set batch.players=4 --set batch.games=3 --set batch.shards=2 --set batch.window=8 \
                 --set whitening.games=4";
    let command = format!("train style --data data --preset thesis-small --steps 8 {small}");
    assert_trains_as_on_the_cpu(&Sandbox::with_dataset(), &command, "style", "");
}

#[test]
fn a_transformer_whose_sizes_are_not_multiples_of_eight_trains() {
    assert_trains_as_on_the_cpu(&Sandbox::for_cluster(), &format!("train {JOB} --steps 8"), "style", "");
}

#[test]
fn the_networks_for_moves_train() {
    let sandbox = Sandbox::with_model();
    for preset in ["compact", "thesis-small"] {
        let command = format!("train moves --data data --style run --preset {preset} --steps 8 {SMALL}");
        assert_trains_as_on_the_cpu(&sandbox, &command, preset, "");
    }
}

#[test]
fn the_networks_for_outcomes_train() {
    let sandbox = Sandbox::with_dataset();
    let small = "--set model.outcome.cells=8,4 --set model.outcome.plies=12 --set batch.examples=16 \
                 --set validate.batches=2 --set train.reserve=0.2";
    for preset in ["compact", "fusion"] {
        let command = format!("train outcome --data data --preset {preset} --steps 8 {small}");
        assert_trains_as_on_the_cpu(&sandbox, &command, preset, "");
    }
}
