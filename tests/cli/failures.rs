//! Bad input gets one clear line of error, and leaves nothing behind.

use std::fs;

use serde_json::json;

use crate::support::{FAILURE, Sandbox, TINY, USAGE_ERROR, assert_contains, game, game_between, lines};

fn good_game() -> String {
    game_between("alder", "birch", "1. e4 e5")
}

#[test]
fn bad_sources_are_named_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    sandbox.write("good.pgn", good_game());
    sandbox.write("empty.pgn", "");
    sandbox.write("prose.pgn", "Dear club,\n1. Meetings are on table[\"two\"].\n");
    sandbox.write("binary.pgn", (0..=255).cycle().take(100_000).collect::<Vec<u8>>());
    fs::create_dir(sandbox.path("folder")).unwrap();
    let before = sandbox.list("");
    for (source, cause) in [
        ("missing.pgn", "cannot read"),
        ("empty.pgn", "empty"),
        ("prose.pgn", "not PGN"),
        ("binary.pgn", "not PGN"),
        ("folder", "no file"),
    ] {
        for command in ["ingest", "run"] {
            sandbox.fails(&format!("{command} good.pgn {source} --out out/deep"), FAILURE, &[source, cause]);
        }
    }
    assert_eq!(sandbox.list(""), before);
}

#[test]
fn an_unwritable_or_foreign_output_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("good.pgn", good_game());
    fs::create_dir(sandbox.path("mine")).unwrap();
    sandbox.write("mine/thesis.tex", "precious");
    sandbox.fails("ingest good.pgn --select all --out good.pgn/data", FAILURE, &["cannot write to good.pgn"]);
    sandbox.fails("ingest good.pgn --select all --out mine", USAGE_ERROR, &["mine is not empty"]);
    assert_eq!(sandbox.list(""), ["good.pgn", "mine"]);
    assert_eq!(sandbox.list("mine"), ["thesis.tex"]);
}

#[test]
fn wrong_settings_are_named_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "[optimizer]\nkind = 'sgd'");
    sandbox.write("b.toml", "\n[train\n");
    sandbox.fails("run --set train.stpes=3", USAGE_ERROR, &["train.stpes", "did you mean train.steps"]);
    sandbox.fails("run --config a.toml", USAGE_ERROR, &["optimizer.kind", "a.toml", "optimiser.kind"]);
    sandbox.fails("run --config b.toml", USAGE_ERROR, &["b.toml, line 2"]);
    sandbox.fails("run --holdout 1.5", USAGE_ERROR, &["train.holdout", "--holdout"]);
    sandbox.fails("run --device cuda:99", USAGE_ERROR, &["cuda:99", "--device cpu"]);
    assert_eq!(sandbox.list(""), ["a.toml", "b.toml"]);
}

#[test]
fn an_illegal_game_is_counted_and_reported_and_the_rest_are_kept() {
    let sandbox = Sandbox::new();
    let illegal = game_between("alder", "birch", "1. e4 e5 2. O-O");
    sandbox.write("a.pgn", good_game() + &illegal + &game(&[("White", "alder")], "1. d4"));
    let (output, warnings) = sandbox.text("ingest a.pgn --select all --out data --json");
    let summary = &lines(&output)[0];
    assert_eq!(summary["games_read"], 3);
    assert_eq!(summary["games_kept"], 2);
    assert_eq!(summary["skipped"], json!({"illegal_move": 1}));
    assert_contains(&warnings, "a.pgn, game 1: illegal move: 2. O-O");
}

#[test]
fn when_nobody_is_left_the_funnel_is_the_error() {
    let sandbox = Sandbox::new();
    sandbox.write("a.pgn", good_game() + &game(&[("White", "engine"), ("WhiteTitle", "BOT")], "1. e4"));
    let funnel = ["3 seen", "1 removed: bots", "2 removed: fewer than 20 games", "Change select.min_games"];
    sandbox.fails("ingest a.pgn --out data", FAILURE, &funnel);
    sandbox.fails("players data", FAILURE, &["no manifest.json"]);
}

#[test]
fn damaged_and_newer_files_are_refused_by_name() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&format!("train style --data data --out run --steps 2 {TINY}"));
    for (file, command) in [
        ("data/games-00000.arrow", "evaluate run"),
        ("run/model.safetensors", "enroll dumps --model run --out g"),
    ] {
        let whole = sandbox.read(file);
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        let file_name = file.rsplit('/').next().unwrap();
        for damaged in [&flipped[..], &whole[..whole.len() / 2]] {
            sandbox.write(file, damaged);
            sandbox.fails(command, FAILURE, &[file_name, "damaged"]);
        }
        sandbox.write(file, whole);
    }
    sandbox.write("data/manifest.json", r#"{"format_version": 1000}"#);
    sandbox.fails("players data", FAILURE, &["manifest.json", "upgrade chessprint"]);
}

#[test]
fn a_refused_run_keeps_the_dataset_that_its_model_needs() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&format!("run dumps --out project --steps 2 {TINY}"));
    sandbox.fails(
        &format!("run dumps --until 2022-02 --out project --steps 2 {TINY}"),
        USAGE_ERROR,
        &["other games"],
    );
    let other_preset = "run dumps --out project --steps 2 --preset thesis-small";
    sandbox.fails(other_preset, USAGE_ERROR, &["the preset was demo and is now thesis-small"]);
    assert!(!sandbox.json("evaluate project").is_empty());
    sandbox.fails(
        "enroll --data project --model project --out g --set select.exclude=names",
        USAGE_ERROR,
        &["select.exclude"],
    );
}

#[test]
fn a_preset_names_its_task() {
    assert_eq!(Sandbox::new().first_row("config --preset tune")["task"], "moves");
}

#[test]
fn settings_before_and_after_the_command_all_apply() {
    let settings =
        Sandbox::new().first_row("--set train.steps=7 --set train.seed=2 config --set=train.seed=3");
    assert_eq!(settings["train"]["steps"], 7);
    assert_eq!(settings["train"]["seed"], 3);
}
