//! `train outcome`, `predict outcome` and `reproduce`.

use std::fs;

use chessprint_store::{MetricsLog, SavedModel, TensorFile};

use crate::{
    cluster::signal,
    support::{Sandbox, fixture, game, number, wait_until},
};

const LSTM: &str =
    "--set model.outcome.cells=8,4 --set batch.examples=16 --set validate.batches=2 --set train.reserve=0.2";

/// White wins after 1. e4 and Black after 1. d4. Each month has ten games.
fn with_games() -> Sandbox {
    let (sandbox, mut text) = (Sandbox::new(), String::new());
    for round in 0..120 {
        let (first, result) = [("e4", "1-0"), ("d4", "0-1")][round % 2];
        let (date, name) = (format!("2020.{:02}.01", round / 10 + 1), format!("player {round}"));
        let tags =
            [("White", &*name), ("Black", "b"), ("Date", &date), ("Result", result), ("WhiteElo", "2100")];
        text += &game(&tags, &format!("1. {first} Nf6 2. Nc3 g6 3. g3 Bg7"));
    }
    sandbox.write("a.pgn", text);
    sandbox.json("ingest a.pgn --select all --out data");
    sandbox
}

#[test]
fn every_network_learns_a_plain_rule_from_the_games_before_a_date() {
    let sandbox = with_games();
    for preset in ["compact", "content", "fusion"] {
        let flags = "--set train.test_since=2020-10 --set optimiser.learning_rate=0.02 --set model.outcome.plies=4 --set evaluate.plies=4";
        sandbox.json(&format!(
            "train outcome --data data --out {preset} --preset {preset} --steps 120 {LSTM} {flags}"
        ));
        let rows = sandbox.json(&format!("evaluate {preset}"));
        assert!(
            rows[0]["games"] == 30 && rows[0]["accuracy"] == 1.0 && rows[0]["majority_accuracy"] == 0.5,
            "{preset}: {}",
            rows[0]
        );
        let forecasts = sandbox.json(&format!("predict outcome a.pgn --max-games 2 --model {preset}"));
        assert!(number(&forecasts[0]["white"]) > 0.7 && number(&forecasts[1]["black"]) > 0.7, "{preset}");
    }
}

#[test]
fn a_forecast_is_unchanged_by_later_moves_and_by_the_result() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json("train outcome --data data --out run --steps 30 --set batch.examples=16");
    let start = "1. f3 {[%clk 0:03:00]} e5 {[%clk 0:02:58]} 2. g4 {[%clk 0:02:40]}";
    let forecast = |result: &str, rest: &str, flags: &str| {
        sandbox.write("a.pgn", game(&[("White", "<b>&"), ("Result", result)], &format!("{start} {rest}")));
        let rows = sandbox.json(&format!("predict outcome a.pgn --model run {flags}"));
        rows.iter()
            .map(|row| ["ply", "white", "draw", "black"].map(|key| number(&row[key])))
            .collect::<Vec<_>>()
    };
    let mated = forecast("0-1", "Qh4# {[%clk 0:02:57]}", "--every-ply --chart a.svg");
    assert_eq!(mated[3], [4.0, 0.0, 0.0, 1.0]);
    let other = forecast("1-0", "a6 {[%clk 0:00:01]} 3. a3", "--every-ply");
    let cut = forecast("*", "", "");
    for (found, expected) in other[..3].iter().chain(&cut).zip(mated[..3].iter().chain(&mated[2..3])) {
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5),
            "{found:?} {expected:?}"
        );
    }
    let chart = String::from_utf8(sandbox.read("a.svg")).unwrap();
    assert!(chart.contains("2... Qh4#") && chart.contains("&lt;b&gt;&amp;"));
    let long = forecast("*", &format!("Nc6 {}", "Nc3 Nb8 Nb1 Nc6 ".repeat(300)), "");
    assert!(long[0][0] == 1204.0 && (long[0][1..].iter().sum::<f64>() - 1.0).abs() < 1e-4);
}

#[test]
fn early_stopping_keeps_the_best_weights_through_a_kill() {
    let sandbox = Sandbox::with_dataset();
    let train = |out: &str, flags: &str| {
        format!(
            "train outcome --data data --out {out} --preset fusion {LSTM} --set optimiser.learning_rate=0.02 {flags}"
        )
    };
    sandbox.json(&train("whole", ""));
    let steps = MetricsLog::read(&sandbox.place("whole/metrics.jsonl")).unwrap();
    let validations: Vec<_> =
        steps.iter().filter_map(|step| Some((step.step, step.validation_loss?))).collect();
    let (best, loss) = validations[validations.len() - 6];
    assert!(validations.iter().all(|other| other.1 >= loss) && validations[0].0 > 10, "{validations:?}");

    let running = sandbox.spawn(&train("killed", "--set runtime.checkpoint_steps=5"));
    wait_until(|| sandbox.steps("killed").len() as u64 > best + 7);
    drop(running);
    sandbox.json(&train("killed", "--workers 2"));
    assert!(sandbox.read("killed/model.safetensors") == sandbox.read("whole/model.safetensors"));
    sandbox.json(&train("whole", ""));
    assert_eq!(sandbox.steps("whole").len(), steps.len());

    // A validation comes before its step's update.
    sandbox.json(&train("short", &format!("--steps {} --set validate.patience=0", best - 1)));
    let [kept, then] =
        ["whole", "short"].map(|run| SavedModel::read(&sandbox.place(run).join("model.safetensors")));
    assert!(kept.unwrap().arrays == then.unwrap().arrays);
}

#[test]
fn the_table_has_twelve_cells_and_does_only_what_is_missing() {
    let (sandbox, command) = (with_games(), format!("reproduce --data data --out table --steps 2 {LSTM}"));
    let rows = sandbox.json(&command);
    assert!(
        rows.len() == 12 && rows[10]["paper"] == 0.689 && rows.iter().all(|row| row["accuracy"].is_f64())
    );
    fs::remove_dir_all(sandbox.path("table/fusion-50-bitmap")).unwrap();
    assert_eq!(sandbox.text(&command).1.matches("the live page").count(), 1);
    sandbox.fails(&format!("{command} --preset compact"), 2, &["each cell"]);
    let longer = "train outcome --data data --out table/fusion-20-bitmap --config table/fusion-20-bitmap/config.toml --steps 3";
    sandbox.fails(longer, 2, &["early stopping"]);
}

#[test]
fn the_table_stops_at_a_checkpoint_in_a_later_cell_too() {
    let sandbox = with_games();
    let mut running = sandbox
        .spawn(&format!("reproduce --data data --out table --steps 1500 {LSTM} --set validate.patience=0"));
    wait_until(|| !sandbox.steps("table/content-20-algebraic").is_empty());
    signal("TERM", running.0.id());
    assert_eq!(running.0.wait().unwrap().code(), Some(75));
}

/// `benches/lstm.py` made the file.
#[test]
fn the_lstms_logits_and_gradients_match_those_of_pytorch() {
    let sandbox = Sandbox::new();
    fs::copy(fixture("recorded/games.pgn"), sandbox.path("games.pgn")).unwrap();
    sandbox.json(
        "bench games.pgn --task outcome --preset fusion --export step --set model.outcome.cells=8,4 --set model.outcome.plies=12 \
         --set batch.examples=3 --set model.outcome.dropout=0",
    );
    crate::networks::assert_as_recorded(
        &TensorFile::<String>::read(&sandbox.place("step")).unwrap().arrays,
        "lstm",
    );
}
