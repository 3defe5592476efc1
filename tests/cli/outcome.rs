//! `train outcome`, `predict outcome` and `reproduce`.

use std::fs;

use chessprint_store::SavedModel;

use crate::{
    recorded::assert_matches_recording,
    support::{Sandbox, USAGE_ERROR, assert_close, assert_contains, fixture, game, number, wait_until},
};

/// Flags for an LSTM that trains in seconds.
const SMALL_LSTM: &str =
    "--set model.outcome.cells=8,4 --set batch.examples=16 --set validate.batches=2 --set train.reserve=0.2";

/// With a dataset in which White wins after 1. e4 and Black after 1. d4. Each month of 2020 has ten games.
fn with_predictable_games() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut games = String::new();
    for round in 0..120 {
        let (first_move, result) = if round % 2 == 0 { ("e4", "1-0") } else { ("d4", "0-1") };
        let date = format!("2020.{:02}.01", round / 10 + 1);
        let name = format!("player {round}");
        let tags =
            [("White", &*name), ("Black", "b"), ("Date", &date), ("Result", result), ("WhiteElo", "2100")];
        games += &game(&tags, &format!("1. {first_move} Nf6 2. Nc3 g6 3. g3 Bg7"));
    }
    sandbox.write("a.pgn", games);
    sandbox.json("ingest a.pgn --select all --out data");
    sandbox
}

#[test]
fn every_network_learns_a_plain_rule_from_the_games_before_a_date() {
    let sandbox = with_predictable_games();
    let flags = "--set train.test_since=2020-10 --set optimiser.learning_rate=0.02 \
                 --set model.outcome.plies=4 --set evaluate.plies=4";
    for preset in ["compact", "content", "fusion"] {
        sandbox.json(&format!(
            "train outcome --data data --out {preset} --preset {preset} --steps 120 {SMALL_LSTM} {flags}"
        ));
        let figures = sandbox.first_row(&format!("evaluate {preset}"));
        assert_eq!(figures["games"], 30, "{preset}");
        assert_eq!(figures["accuracy"], 1.0, "{preset}");
        assert_eq!(figures["majority_accuracy"], 0.5, "{preset}");

        let forecasts = sandbox.json(&format!("predict outcome a.pgn --max-games 2 --model {preset}"));
        assert!(number(&forecasts[0]["white"]) > 0.7, "{preset}");
        assert!(number(&forecasts[1]["black"]) > 0.7, "{preset}");
    }
}

/// The probability of each result after one ply.
#[derive(Debug, PartialEq)]
struct Forecast {
    ply: f64,
    white: f64,
    draw: f64,
    black: f64,
}

/// Forecasts a game that begins 1. f3 e5 2. g4 and goes on with `continuation`.
fn forecast(sandbox: &Sandbox, result: &str, continuation: &str, flags: &str) -> Vec<Forecast> {
    let opening = "1. f3 {[%clk 0:03:00]} e5 {[%clk 0:02:58]} 2. g4 {[%clk 0:02:40]}";
    let moves = format!("{opening} {continuation}");
    sandbox.write("a.pgn", game(&[("White", "<b>&"), ("Result", result)], &moves));
    sandbox
        .json(&format!("predict outcome a.pgn --model run {flags}"))
        .iter()
        .map(|row| Forecast {
            ply: number(&row["ply"]),
            white: number(&row["white"]),
            draw: number(&row["draw"]),
            black: number(&row["black"]),
        })
        .collect()
}

#[track_caller]
fn assert_same_forecast(found: &Forecast, expected: &Forecast) {
    assert_eq!(found.ply, expected.ply);
    assert_close(found.white, expected.white, 1e-5);
    assert_close(found.draw, expected.draw, 1e-5);
    assert_close(found.black, expected.black, 1e-5);
}

#[test]
fn a_forecast_is_unchanged_by_later_moves_and_by_the_result() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json("train outcome --data data --out run --steps 30 --set batch.examples=16");

    let mated = forecast(&sandbox, "0-1", "Qh4# {[%clk 0:02:57]}", "--every-ply --chart a.svg");
    assert_eq!(mated[3], Forecast { ply: 4.0, white: 0.0, draw: 0.0, black: 1.0 });
    let chart = sandbox.read_text("a.svg");
    assert_contains(&chart, "2... Qh4#: White 0%, draw 0%, Black 100%");
    assert_contains(&chart, "Black won, 0-1");
    assert_contains(&chart, "1.</tspan> f3 e5");
    assert_contains(&chart, "&lt;b&gt;&amp;");

    let continued = forecast(&sandbox, "1-0", "a6 {[%clk 0:00:01]} 3. a3", "--every-ply");
    for (found, expected) in continued[..3].iter().zip(&mated) {
        assert_same_forecast(found, expected);
    }
    let unfinished = forecast(&sandbox, "*", "", "");
    assert_same_forecast(&unfinished[0], &mated[2]);

    let long = forecast(&sandbox, "*", &format!("Nc6 {}", "Nc3 Nb8 Nb1 Nc6 ".repeat(300)), "").remove(0);
    assert_eq!(long.ply, 1204.0);
    assert_close(long.white + long.draw + long.black, 1.0, 1e-4);
}

/// The step with the lowest validation loss, after which the run must have stopped as soon as its patience ran out.
fn best_step(sandbox: &Sandbox, run: &str) -> u64 {
    /// How many validations without an improvement end a run of the `fusion` preset.
    const PATIENCE: usize = 5;

    let mut validations = sandbox.metrics(run);
    validations.retain(|record| record.validation_loss.is_some());
    assert!(validations[0].step > 10, "{validations:?}");
    let best = &validations[validations.len() - 1 - PATIENCE];
    for other in &validations {
        assert!(other.validation_loss >= best.validation_loss, "{validations:?}");
    }
    best.step
}

#[test]
fn early_stopping_keeps_the_best_weights_through_a_kill() {
    let sandbox = Sandbox::with_dataset();
    let train =
        format!("train outcome --data data --preset fusion {SMALL_LSTM} --set optimiser.learning_rate=0.02");
    sandbox.json(&format!("{train} --out whole"));
    let steps = sandbox.steps("whole").len();
    let best = best_step(&sandbox, "whole");

    let running = sandbox.spawn(&format!("{train} --out killed --set runtime.checkpoint_steps=5"));
    wait_until(|| sandbox.steps("killed").len() as u64 > best + 7);
    running.kill();
    sandbox.json(&format!("{train} --out killed --workers 2"));
    sandbox.assert_same_model("killed", "whole");

    // A run that stopped early takes no more steps when its command is repeated.
    sandbox.json(&format!("{train} --out whole"));
    assert_eq!(sandbox.steps("whole").len(), steps);

    // A validation comes before its step's update, so the best weights are those after the step before.
    sandbox.json(&format!("{train} --out short --steps {} --set validate.patience=0", best - 1));
    let kept = SavedModel::read(&sandbox.location("whole/model.safetensors")).unwrap();
    let at_best_step = SavedModel::read(&sandbox.location("short/model.safetensors")).unwrap();
    assert!(kept.arrays == at_best_step.arrays);
}

#[test]
fn the_table_has_twelve_cells_and_does_only_what_is_missing() {
    let sandbox = with_predictable_games();
    let command = format!("reproduce --data data --out table --steps 2 {SMALL_LSTM}");
    let rows = sandbox.json(&command);
    assert_eq!(rows.len(), 12);
    assert_eq!(rows[10]["paper"], 0.689);
    assert!(rows.iter().all(|row| row["accuracy"].is_f64()));

    // Each run that trains announces its live page once.
    fs::remove_dir_all(sandbox.path("table/fusion-50-bitmap")).unwrap();
    assert_eq!(sandbox.stderr(&command).matches("the live page").count(), 1);
    sandbox.fails(&format!("{command} --preset compact"), USAGE_ERROR, &["each cell"]);
    let longer = "train outcome --data data --out table/fusion-20-bitmap \
                  --config table/fusion-20-bitmap/config.toml --steps 3";
    sandbox.fails(longer, USAGE_ERROR, &["early stopping"]);
}

#[test]
fn chosen_cells_train_on_as_if_they_had_never_stopped() {
    let sandbox = with_predictable_games();
    // An epoch is five steps.
    let command = format!("reproduce --data data --cell fusion-20-bitmap {SMALL_LSTM}");
    let rows = sandbox.json(&format!("{command} --cell content-50-algebraic --out table --steps 5"));
    assert_eq!(rows.len(), 2);
    assert_eq!(rows[0]["paper"], 0.4795);
    assert_eq!(rows[1]["paper"], 0.3457);
    assert!(!sandbox.path("table/content-20-bitmap").exists());

    assert_eq!(sandbox.json(&format!("{command} --out table --steps 10")).len(), 1);
    sandbox.json(&format!("{command} --out whole --steps 10"));
    let weights = |table| {
        let path = sandbox.path(&format!("{table}/fusion-20-bitmap/model.safetensors"));
        fs::read(path).unwrap()
    };
    assert!(weights("table") == weights("whole"));
    sandbox.fails(&format!("{command} --out table --cell fusion-80"), USAGE_ERROR, &["fusion-80-algebraic"]);
}

#[cfg(unix)]
#[test]
fn the_table_stops_at_a_checkpoint_in_a_later_cell_too() {
    let sandbox = with_predictable_games();
    let flags = format!("--steps 1500 {SMALL_LSTM} --set validate.patience=0");
    let mut running = sandbox.spawn(&format!("reproduce --data data --out table {flags}"));
    wait_until(|| !sandbox.steps("table/content-20-algebraic").is_empty());
    crate::cluster::signal("TERM", running.id());
    assert_eq!(running.exit_status(), Some(crate::support::INTERRUPTED));
}

/// `benches/lstm.py` recorded PyTorch's results.
#[test]
fn the_lstms_logits_and_gradients_match_those_of_pytorch() {
    let sandbox = Sandbox::new();
    fs::copy(fixture("recorded/games.pgn"), sandbox.path("games.pgn")).unwrap();
    sandbox.json(
        "bench games.pgn --task outcome --preset fusion --export step --set model.outcome.cells=8,4 \
         --set model.outcome.plies=12 --set batch.examples=3 --set model.outcome.dropout=0",
    );
    assert_matches_recording(&sandbox.exported_step(), "lstm");
}
