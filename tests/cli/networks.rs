//! The thesis's network against recorded results of PyTorch and python-chess, and in training.

use std::{collections::BTreeMap, fs};

use chessprint_store::{Array, MetricsLog, SavedModel, TensorFile};
use safetensors::SafeTensors;

use crate::support::{Sandbox, TINY, fixture};

fn with_recorded(sandbox: Sandbox) -> Sandbox {
    for name in ["games.pgn", "tiny.toml"] {
        fs::copy(fixture("recorded").join(name), sandbox.path(name)).unwrap();
    }
    sandbox
}

fn exported(flags: &str) -> BTreeMap<String, Array> {
    let sandbox = with_recorded(Sandbox::new());
    sandbox.json(&format!("bench games.pgn --config tiny.toml --export step {flags}"));
    TensorFile::<String>::read(&sandbox.place("step")).unwrap().arrays
}

/// The games hold castling, en passant, promotion, repetition, berserk, a gift of time and no clocks.
#[test]
fn planes_match_those_of_python_chess() {
    let recorded = fs::read_to_string(fixture("recorded/planes.jsonl")).unwrap();
    for (planes, flags) in [(42, ""), (34, "--set model.clocks=false")] {
        let inputs = exported(&format!("--set batch.shards=1 {flags}")).remove("shard.0.inputs").unwrap();
        assert_eq!(inputs.shape, [recorded.lines().count(), 8, 8, planes]);
        for (number, (found, line)) in inputs.values.chunks(64 * planes).zip(recorded.lines()).enumerate() {
            let (boards, values): (Vec<u64>, Vec<f32>) = serde_json::from_str(line).unwrap();
            for (at, found) in found.iter().enumerate() {
                let (square, plane) = (at / planes, at % planes);
                let expected = boards
                    .get(plane)
                    .map_or_else(|| values[plane - 26], |board| (board >> square & 1) as f32);
                assert!((found - expected).abs() < 1e-5, "move {number}, plane {plane}, square {square}");
            }
        }
    }
}

/// Holds an exported step to a file in `tests/recorded`, which must have every learnt parameter's gradient.
#[track_caller]
pub fn assert_as_recorded(arrays: &BTreeMap<String, Array>, file: &str) {
    let recorded = fs::read(fixture(&format!("recorded/{file}.safetensors"))).unwrap();
    let recorded = SafeTensors::deserialize(&recorded).unwrap();
    let mut learned = arrays.keys().filter(|name| name.starts_with("gradient.") && !name.contains("running"));
    assert!(learned.all(|name| recorded.tensor(name).is_ok()));
    for (name, view) in recorded.tensors() {
        let expected: Vec<_> =
            view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
        let allowed = if name.starts_with("gradient.") { 1e-3 * largest } else { 1e-5 };
        assert_eq!(arrays[&name].shape, view.shape(), "{name}");
        let error =
            arrays[&name].values.iter().zip(expected).map(|(found, expected)| (found - expected).abs());
        assert!(error.clone().all(|error| error <= allowed), "{name}: {:?}", error.reduce(f32::max));
    }
}

#[test]
fn embeddings_loss_and_gradients_match_those_of_pytorch() {
    for flags in ["", "--plain", "--set runtime.memory_gib=0"] {
        assert_as_recorded(&exported(flags), "pytorch");
    }
}

#[test]
fn recomputing_threads_and_resuming_leave_the_same_bytes() {
    let sandbox = with_recorded(Sandbox::with_dataset());
    let train = |out: &str, flags: &str| {
        sandbox.json(&format!("train style --data data --out {out} --config tiny.toml --set batch.games=6 --set batch.shards=3 {flags}"));
        sandbox.read(&format!("{out}/model.safetensors"))
    };
    let kept = train("kept", "--steps 6 --threads 1");
    train("recomputed", "--steps 3 --threads 3 --set runtime.memory_gib=0");
    assert!(train("recomputed", "--steps 6 --threads 2 --set runtime.memory_gib=0") == kept);
    assert!(!sandbox.json("evaluate kept").is_empty());
}

#[test]
fn running_statistics_move_a_tenth_of_the_way_once_a_step() {
    // Each player has two games, so every step sees the same batch; and the weights stand still.
    let sandbox = with_recorded(Sandbox::new());
    let seats = [("a", "b", "1. e4 e5"), ("b", "a", "1. d4 Nf6 2. c4")];
    sandbox.write(
        "a.pgn",
        seats
            .map(|(white, black, moves)| crate::support::game(&[("White", white), ("Black", black)], moves))
            .concat(),
    );
    sandbox.json("ingest a.pgn --select all --out data");
    let flags =
        "--config tiny.toml --set batch.players=2 --set batch.shards=1 --set optimiser.learning_rate=0";
    sandbox.json(&format!("bench a.pgn {flags} --export step"));
    sandbox.json(&format!(
        "train style --data data --out run --holdout 0 --steps 2 {flags} --set runtime.memory_gib=0"
    ));

    let observed = TensorFile::<String>::read(&sandbox.place("step")).unwrap().arrays;
    let trained = SavedModel::read(&sandbox.place("run/model.safetensors")).unwrap().arrays;
    for (name, start) in [("tower.head.norm.running_mean", 0.0), ("tower.head.norm.running_var", 1.0)] {
        for (running, &drift) in
            trained[name].values.iter().zip(&observed[&format!("gradient.{name}")].values)
        {
            assert!(drift != 0.0 && (running - (start - 0.19 * drift)).abs() < 1e-5, "{name}");
        }
    }
}

#[test]
fn the_reference_forms_train_the_simulated_players_to_the_same_loss() {
    let sandbox = Sandbox::with_dataset();
    let [fused, plain] = [("fused", ""), ("plain", "--plain")].map(|(out, flags)| {
        sandbox.json(&format!("train style --data data --out {out} {TINY} --steps 200 {flags}"));
        let steps = MetricsLog::read(&sandbox.place(out).join("metrics.jsonl")).unwrap();
        steps.iter().map(|record| record.loss).collect::<Vec<_>>()
    });
    // Step by step they agree until rounding flips some ReLU, after which only their level does.
    assert!(fused.iter().zip(&plain).take(30).all(|(fused, plain)| (fused - plain).abs() < 1e-4));
    let [first, fused, plain] =
        [&fused[..20], &fused[180..], &plain[180..]].map(|losses| losses.iter().sum::<f32>());
    assert!(fused < 0.7 * first && (plain / fused - 1.0).abs() < 0.03, "{first} {fused} {plain}");
    assert!(sandbox.read("fused/model.safetensors") != sandbox.read("plain/model.safetensors"));
}

#[test]
fn doctor_checks_every_operation() {
    let rows = Sandbox::new().json("doctor --device cpu");
    assert!(
        rows.iter().any(|row| row["device"].as_str().is_some_and(|device| device.starts_with("the CPU")))
    );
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
    sandbox.fails("bench --profile --device cpu", 2, &["--device emulated"]);
    sandbox.fails("bench --profile --device emulated --plain", 2, &["--plain"]);
    sandbox.fails("bench --device emulated", 2, &["bench --profile"]);
    sandbox.fails("doctor --device emulated", 2, &["bench --profile"]);
}

#[test]
fn bench_times_each_part_and_says_when_it_recomputes() {
    let rows =
        with_recorded(Sandbox::new()).json("bench --config tiny.toml --repeats 1 --set runtime.memory_gib=0");
    let parts: Vec<_> =
        rows.iter().map(|row| (row["part"].as_str().unwrap(), row["recomputes"] == true)).collect();
    assert_eq!(parts, [("sgemm", false), ("tower", false), ("step", true)]);
}
