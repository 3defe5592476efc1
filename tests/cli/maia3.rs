//! Maia-3's architecture: its files, as a base, and from nothing. benches/maia3.py recorded the network and its answers.

use std::fs;

use crate::support::{FAILURE, Sandbox, array, assert_agree, assert_close, fixture, lines, number, text};

fn with_network(sandbox: Sandbox) -> Sandbox {
    for name in ["maia3.pt", "maia3.pgn"] {
        fs::copy(fixture("recorded").join(name), sandbox.path(name)).unwrap();
    }
    sandbox
}

#[test]
fn a_file_gives_the_answers_of_pytorch() {
    let sandbox = with_network(Sandbox::new());
    let recorded = lines(&fs::read_to_string(fixture("recorded/maia3.jsonl")).unwrap());
    for flags in ["", "--plain"] {
        let found = sandbox.json(&format!("predict moves maia3.pgn --model maia3.pt --top 300 {flags}"));
        assert_eq!(found.len(), recorded.len());
        for (found, recorded) in found.iter().zip(&recorded) {
            assert_eq!(array(&found["moves"]).len(), recorded["moves"].as_object().unwrap().len());
            for candidate in array(&found["moves"]) {
                assert_close(
                    number(&candidate["p"]),
                    number(&recorded["moves"][text(&candidate["uci"])]),
                    1e-4,
                );
            }
            for result in ["win", "draw", "loss"] {
                assert_close(number(&found["chances"][result]), number(&recorded["chances"][result]), 1e-4);
            }
        }
    }
}

#[test]
fn a_damaged_file_is_refused_by_name() {
    let sandbox = with_network(Sandbox::new());
    let whole = sandbox.read("maia3.pt");
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for bytes in [&whole[..whole.len() / 2], &flipped, b"PK\x03\x04"] {
        sandbox.write("bad.pt", bytes);
        sandbox.fails("predict moves --moves e4 --model bad.pt", FAILURE, &["bad.pt"]);
    }
}

#[test]
fn training_begins_with_its_predictions_and_learns_from_nothing() {
    let sandbox = with_network(Sandbox::with_dataset());
    let small =
        "--set batch.examples=32 --set batch.shards=2 --set validate.batches=1 --set schedule.warmup=5";
    sandbox.json(&format!(
        "train moves --data data --base maia3.pt --out tuned --steps 2 {small} --set optimiser.learning_rate=0 \
         --set model.moves.flipped_share=0 --set model.moves.lookahead=false --set model.moves.adapter_rank=8"
    ));
    let first_moves = |model: &str| sandbox.json(&format!("predict moves maia3.pgn --top 1 --model {model}"));
    assert_agree(&first_moves("maia3.pt"), &first_moves("tuned"));

    let sizes = [
        "blocks=1",
        "heads=2",
        "head_size=8",
        "mlp=16",
        "square_summary=2",
        "bias_templates=2",
        "policy_width=8",
    ];
    let sizes = sizes.map(|size| format!("--set model.moves.maia3.{size}")).join(" ");
    sandbox.json(&format!(
        "train moves --data data --preset maia3-5m --out new --steps 150 {small} {sizes} --set optimiser.learning_rate=0.01"
    ));
    let losses: Vec<_> = sandbox.metrics("new").iter().map(|record| record.loss).collect();
    let [first, last] = [&losses[..10], &losses[140..]].map(|losses| losses.iter().sum::<f32>() / 10.0);
    assert!(last < first - 0.2, "from {first} to {last}");
}
