//! What a run computes before its first step: the players' vectors for moves, and the split of many games for outcomes.

use std::{fs, time::SystemTime};

use chessprint_dataset::simulate::Population;
use chessprint_store::Seed;

use crate::{
    stored::with_stored_files,
    support::{Sandbox, assert_contains, fixture, game},
};

/// When each prepared file was written, by name.
fn prepared_files(sandbox: &Sandbox, run: &str) -> Vec<(String, SystemTime)> {
    let modified =
        |name: &str| sandbox.path(&format!("{run}/prepared/{name}")).metadata().unwrap().modified().unwrap();
    sandbox.list(&format!("{run}/prepared")).into_iter().map(|name| (name.clone(), modified(&name))).collect()
}

fn train(task: &str, out: &str, flags: &str) -> String {
    let config = fixture("stored/tiny.toml");
    format!(
        "train {task} --data data --out {out} --config {} --set schedule.kind=constant {flags}",
        config.display()
    )
}

#[test]
fn workers_share_the_vectors_and_only_lost_ones_are_made_again() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.pgn",
        Population { players: 100, games_per_month: 900, seed: Seed(1) }.month("2022-01").unwrap(),
    );
    sandbox.json("ingest a.pgn --select all --out data");
    sandbox.json(&train("style", "style", "--steps 2"));
    sandbox.json(&train("moves", "alone", "--style style --steps 8"));

    sandbox.json(&train("moves", "shared", "--style style --steps 4 --workers 2"));
    let before = prepared_files(&sandbox, "shared");
    assert_eq!(before.len(), 4);
    fs::remove_file(sandbox.path(&format!("shared/prepared/{}", before[0].0))).unwrap();
    sandbox.json(&train("moves", "shared", "--style style --steps 8"));
    assert_eq!(prepared_files(&sandbox, "shared")[1..], before[1..]);
    sandbox.assert_same_model("shared", "alone");
    let status = sandbox.first_row("status shared");
    assert_eq!(status["prepared_players"], 100);
}

#[test]
fn a_version_1_run_goes_on_with_the_vectors_that_it_stored() {
    let sandbox = with_stored_files(1);
    let tensors = |name: &str| {
        let bytes = sandbox.read(name);
        safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor("vectors").unwrap().data().to_vec()
    };
    fs::remove_file(sandbox.path("moves/model.safetensors")).unwrap();
    sandbox.json("train moves --data data --style style --out moves --config moves/config.toml");
    let blocks = prepared_files(&sandbox, "moves");
    let values: Vec<_> =
        blocks.iter().flat_map(|(name, _)| tensors(&format!("moves/prepared/{name}"))).collect();
    assert!(values == tensors("moves/assets/vectors.safetensors"));
}

#[test]
fn the_split_of_many_games_is_saved_and_made_again_if_it_is_damaged() {
    let sandbox = Sandbox::new();
    let games: String = (0..60_000).map(|round| game(&[("Round", &round.to_string())], "1. e4 e5")).collect();
    sandbox.write("a.pgn", games);
    sandbox.json("ingest a.pgn --select all --out data");
    sandbox.json(&train("outcome", "whole", "--steps 6"));

    sandbox.json(&train("outcome", "run", "--steps 2"));
    let saved = prepared_files(&sandbox, "run");
    assert_eq!(saved.len(), 1);
    sandbox.json(&train("outcome", "run", "--steps 4"));
    assert_eq!(prepared_files(&sandbox, "run"), saved);
    sandbox.write(&format!("run/prepared/{}", saved[0].0), "damaged");
    assert_contains(&sandbox.stderr(&train("outcome", "run", "--steps 6")), "is damaged, and is made again");
    sandbox.assert_same_model("run", "whole");

    // Validating once in each epoch needs the split at the start, and changes no step.
    sandbox.json(&train("outcome", "at-once", "--steps 6 --set validate.each_epoch=true"));
    sandbox.assert_same_model("at-once", "whole");
}
