//! A game that was trained on is never tested on, whatever it is called, and a checkpoint is measured like a model.

use chessprint_dataset::simulate::Population;
use chessprint_store::{SavedModel, Seed};
use serde_json::Value;

use crate::{
    moves::SMALL,
    support::{FAILURE, Sandbox, TINY, game, number},
};

const TRAIN_OUTCOME: &str = "train outcome --data data --out run --steps 5 --set batch.examples=16";

/// The players and games of [`Sandbox::with_dataset`] in one month, under other names.
fn renamed_games(month: &str) -> String {
    let games = Population { players: 20, games_per_month: 150, seed: Seed(1) }.month(month).unwrap();
    let mut renamed = String::new();
    for line in games.lines() {
        renamed += &line.replace("[White \"", "[White \"other ").replace("[Black \"", "[Black \"other ");
        renamed.push('\n');
    }
    renamed
}

/// With the dataset's games under pseudonyms in `hidden`, and under other names in `renamed.pgn` and `renamed`.
fn with_copies() -> Sandbox {
    let sandbox = Sandbox::with_dataset();
    sandbox.write("key", "sixteen bytes or more");
    sandbox.json("ingest dumps --pseudonymise key --out hidden");
    sandbox.write("renamed.pgn", ["2022-01", "2022-02", "2022-03"].map(renamed_games).concat());
    sandbox.json("ingest renamed.pgn --out renamed");
    sandbox
}

fn games_tested(sandbox: &Sandbox, flags: &str) -> f64 {
    let rows = sandbox.json(&format!("evaluate run --set evaluate.plies=[2] {flags}"));
    let accuracy = rows.iter().filter(|row| row["table"] == "accuracy");
    accuracy.map(|row| number(&row["games"])).fold(0.0, f64::max)
}

#[test]
fn an_outcome_model_is_tested_on_the_same_games_under_any_names() {
    let sandbox = with_copies();
    sandbox.json(TRAIN_OUTCOME);
    let held_out = games_tested(&sandbox, "");
    assert!(held_out > 0.0);
    assert_eq!(games_tested(&sandbox, "--data hidden"), held_out);
    assert_eq!(games_tested(&sandbox, "--data renamed"), held_out);
}

#[test]
fn a_test_game_whose_copy_in_the_same_dataset_was_trained_on_is_left_out() {
    let sandbox = with_copies();
    sandbox.json("ingest dumps renamed.pgn --out data");
    sandbox.json(&format!("{TRAIN_OUTCOME} --holdout 0.5"));
    // Of 900 rows about 450 are held out, and the copies of about half of those are not.
    let tested = games_tested(&sandbox, "");
    assert!((100.0..330.0).contains(&tested), "{tested}");
}

#[test]
fn a_move_model_is_not_tested_on_its_games_under_pseudonyms() {
    let sandbox = with_copies();
    sandbox.json(&format!("train moves --data data --out moves --steps 2 --holdout 0 {SMALL}"));
    for source in ["dumps --pseudonymise key", "renamed.pgn"] {
        sandbox.json(&format!("ingest {source} --min-games 1 --set select.max_games=4 --out early"));
        sandbox.fails("evaluate moves --data early", FAILURE, &["were trained on"]);
    }
}

#[test]
fn one_opening_move_on_another_day_is_not_a_game_that_was_trained_on() {
    let sandbox = Sandbox::with_dataset();
    let abandoned_games = |date: &str| {
        let mut games = String::new();
        for row in sandbox.json("players data") {
            let tags = [("White", row["player"].as_str().unwrap()), ("Black", "?"), ("UTCDate", date)];
            games += &game(&tags, "1. e4 { [%clk 0:03:00] }");
        }
        games
    };
    sandbox.write("early.pgn", abandoned_games("2021.12.30"));
    sandbox.write("later.pgn", abandoned_games("2021.12.31"));
    sandbox.json("ingest dumps early.pgn --select all --out early");
    sandbox.json("ingest dumps later.pgn --select all --out later");
    sandbox.json(&format!("train style --data early --out run --steps 2 {TINY}"));
    let rows =
        sandbox.json("evaluate run --data later --set evaluate.query_games=[2] --set evaluate.conditions=[]");
    assert!(rows.iter().any(|row| row["table"] == "everyone" && row["group"] == "unseen"));
}

#[test]
fn a_style_model_s_players_are_not_held_out_under_other_names() {
    let sandbox = with_copies();
    sandbox.json(&format!("train style --data data --out run --steps 2 {TINY}"));
    sandbox.json("ingest dumps renamed.pgn --out both");
    let rows =
        sandbox.json("evaluate run --data both --set evaluate.query_games=[2] --set evaluate.conditions=[]");
    let held_out = rows.iter().find(|row| row["table"] == "everyone" && row["group"] == "unseen").unwrap();
    // Four players, each under two names.
    assert_eq!(held_out["players"], 8);
}

fn log_loss(rows: &[Value]) -> f64 {
    number(&rows.iter().find(|row| row["table"] == "accuracy").unwrap()["log_loss"])
}

#[test]
fn the_last_checkpoint_of_an_outcome_model_is_calibrated_like_the_model() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(
        "train outcome --data data --out run --steps 30 --set batch.examples=16 --set train.reserve=0.2",
    );
    let model = SavedModel::read(&sandbox.location("run/model.safetensors")).unwrap();
    assert_ne!(model.arrays["calibration.sharpness"].values, [1.0]);
    let of_checkpoint = log_loss(&sandbox.json("evaluate run --checkpoint 30"));
    assert_eq!(of_checkpoint, log_loss(&sandbox.json("evaluate run")));
}
