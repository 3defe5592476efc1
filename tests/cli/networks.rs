//! The thesis's style network against recorded results of PyTorch and python-chess, and in training. Also `doctor`
//! and `bench`.

use std::{collections::BTreeMap, fs};

use chessprint_store::{Array, SavedModel};

use crate::{
    recorded::assert_matches_recording,
    support::{Sandbox, TINY, USAGE_ERROR, fixture, game_between},
};

/// The tensors of one training step on the recorded games.
fn export_step(flags: &str) -> BTreeMap<String, Array> {
    let sandbox = Sandbox::new().with_recorded_inputs();
    sandbox.json(&format!("bench games.pgn --config tiny.toml --export step {flags}"));
    sandbox.exported_step()
}

/// The games hold castling, en passant, promotion, repetition, berserk, a gift of time and no clocks.
#[test]
fn planes_match_those_of_python_chess() {
    let recorded = fs::read_to_string(fixture("recorded/planes.jsonl")).unwrap();
    for (planes, flags) in [(42, ""), (34, "--set model.clocks=false")] {
        let inputs = export_step(&format!("--set batch.shards=1 {flags}")).remove("shard.0.inputs").unwrap();
        assert_eq!(inputs.shape, [recorded.lines().count(), 8, 8, planes]);
        for (index, (found, line)) in inputs.values.chunks(64 * planes).zip(recorded.lines()).enumerate() {
            assert_move_matches(index, found, line);
        }
    }
}

/// Compares one move's input, `[64, planes]`, with its line of `planes.jsonl`.
///
/// The line has a bitboard for each of the first planes, and then one value for each constant plane.
fn assert_move_matches(index: usize, input: &[f32], line: &str) {
    const BITBOARD_PLANES: usize = 26;
    let (bitboards, constants): ([u64; BITBOARD_PLANES], Vec<f32>) = serde_json::from_str(line).unwrap();
    for (square, values) in input.chunks(input.len() / 64).enumerate() {
        for (plane, found) in values.iter().enumerate() {
            let expected = match bitboards.get(plane) {
                Some(bitboard) => (bitboard >> square & 1) as f32,
                None => constants[plane - BITBOARD_PLANES],
            };
            assert!((found - expected).abs() < 1e-5, "move {index}, plane {plane}, square {square}");
        }
    }
}

#[test]
fn embeddings_loss_and_gradients_match_those_of_pytorch() {
    for flags in ["", "--plain", "--set runtime.memory_gib=0"] {
        assert_matches_recording(&export_step(flags), "pytorch");
    }
}

#[test]
fn recomputing_threads_and_resuming_give_a_bit_identical_model() {
    let sandbox = Sandbox::with_dataset().with_recorded_inputs();
    let train = "train style --data data --config tiny.toml --set batch.games=6 --set batch.shards=3";
    sandbox.json(&format!("{train} --out kept --steps 6 --threads 1"));
    // With no memory to keep them in, activations are recomputed in the backward pass.
    sandbox.json(&format!("{train} --out recomputed --steps 3 --threads 3 --set runtime.memory_gib=0"));
    assert!(sandbox.path("recomputed/model.safetensors").exists());
    sandbox.json(&format!("{train} --out recomputed --steps 6 --threads 2 --set runtime.memory_gib=0"));
    sandbox.assert_same_model("recomputed", "kept");
    assert!(!sandbox.json("evaluate kept").is_empty());
}

#[test]
fn running_statistics_move_a_tenth_of_the_way_once_a_step() {
    /// 1 - 0.9²
    const SHARE_AFTER_TWO_STEPS: f32 = 0.19;

    // Each player has two games, so every step sees the same batch. At a learning rate of 0 the weights stay too.
    let sandbox = Sandbox::new().with_recorded_inputs();
    sandbox.write("a.pgn", game_between("a", "b", "1. e4 e5") + &game_between("b", "a", "1. d4 Nf6 2. c4"));
    sandbox.json("ingest a.pgn --select all --out data");
    let flags =
        "--config tiny.toml --set batch.players=2 --set batch.shards=1 --set optimiser.learning_rate=0";
    sandbox.json(&format!("bench a.pgn {flags} --export step"));
    sandbox.json(&format!(
        "train style --data data --out run --holdout 0 --steps 2 {flags} --set runtime.memory_gib=0"
    ));

    let step = sandbox.exported_step();
    let trained = SavedModel::read(&sandbox.location("run/model.safetensors")).unwrap().arrays;
    for (name, initial) in [("tower.head.norm.running_mean", 0.0), ("tower.head.norm.running_var", 1.0)] {
        // In place of a gradient, a running statistic has its own value minus the batch's.
        let gaps = &step[&format!("gradient.{name}")].values;
        for (running, &gap) in trained[name].values.iter().zip(gaps) {
            assert_ne!(gap, 0.0, "{name}");
            let expected = initial - SHARE_AFTER_TWO_STEPS * gap;
            assert!((running - expected).abs() < 1e-5, "{name}: {running} in place of {expected}");
        }
    }
}

/// Trains for 200 steps, and returns the loss of each.
fn training_losses(sandbox: &Sandbox, out: &str, flags: &str) -> Vec<f32> {
    sandbox.json(&format!("train style --data data --out {out} {TINY} --steps 200 {flags}"));
    sandbox.metrics(out).iter().map(|record| record.loss).collect()
}

#[test]
fn the_reference_forms_train_the_simulated_players_to_the_same_loss() {
    let sandbox = Sandbox::with_dataset();
    let fused = training_losses(&sandbox, "fused", "");
    let plain = training_losses(&sandbox, "plain", "--plain");

    // They agree step by step until rounding flips some ReLU, and after that only on average.
    for (fused, plain) in fused.iter().zip(&plain).take(30) {
        assert!((fused - plain).abs() < 1e-4, "{fused} {plain}");
    }
    let fused_start: f32 = fused[..20].iter().sum();
    let fused_end: f32 = fused[180..].iter().sum();
    let plain_end: f32 = plain[180..].iter().sum();
    assert!(fused_end < 0.7 * fused_start, "{fused_start} {fused_end}");
    assert!((plain_end / fused_end - 1.0).abs() < 0.03, "{fused_end} {plain_end}");
    assert!(sandbox.read_model("fused") != sandbox.read_model("plain"), "--plain had no effect");
}

#[test]
fn doctor_checks_every_operation() {
    let rows = Sandbox::new().json("doctor --device cpu");
    let mut devices = rows.iter().filter_map(|row| row["device"].as_str());
    assert!(devices.any(|device| device.starts_with("the CPU")), "{rows:?}");
    assert_eq!(rows.iter().filter(|row| row["holds"] == true).count(), chessprint_nn::OpKind::ALL.len());
}

#[test]
fn a_full_size_step_is_counted_without_a_gpu_and_stays_within_its_budget() {
    let rows = Sandbox::new().json("bench --preset thesis-512 --profile --device emulated");
    let total = |key: &str| rows.iter().map(|row| row[key].as_u64().unwrap()).sum::<u64>();
    assert!(total("launches") <= 1000, "{rows:?}");
    assert!(total("bytes") <= 70_000_000_000, "{rows:?}");
    assert!(rows.iter().all(|row| row["seconds"].is_null()));

    // 14,400 boards of 64 squares and 64 channels in bf16 are read once by each of the tower's batch norms.
    let moments = rows.iter().find(|row| row["kernel"] == "board_moments").unwrap();
    let bytes_per_launch = moments["bytes"].as_u64().unwrap() / moments["launches"].as_u64().unwrap();
    assert!(bytes_per_launch >= 14_400 * 64 * 64 * 2, "{moments}");
}

#[test]
fn only_a_gpu_is_profiled_and_the_emulated_one_is_for_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.fails("bench --profile --device cpu", USAGE_ERROR, &["--device emulated"]);
    sandbox.fails("bench --profile --device emulated --plain", USAGE_ERROR, &["--plain"]);
    sandbox.fails("bench --device emulated", USAGE_ERROR, &["bench --profile"]);
    sandbox.fails("doctor --device emulated", USAGE_ERROR, &["bench --profile"]);
}

#[test]
fn bench_times_each_part_and_says_when_it_recomputes() {
    let rows = Sandbox::new()
        .with_recorded_inputs()
        .json("bench --config tiny.toml --repeats 1 --set runtime.memory_gib=0");
    let parts: Vec<_> =
        rows.iter().map(|row| (row["part"].as_str().unwrap(), row["recomputes"] == true)).collect();
    assert_eq!(parts, [("sgemm", false), ("tower", false), ("step", true)]);
}
