//! `mimic`: from a run, for several accounts, and its report.

use chessprint_store::SavedModel;

use crate::support::{
    FAILURE, Sandbox, USAGE_ERROR, assert_contains, assert_lacks, column, game, lines, stdout_of,
};

const SMALL: &str = "--steps 30 --set batch.examples=16 --set validate.batches=1 --set validate.every=10";

/// Alder always opens alike: in 20 games as `Alder`, and in ten later ones as `<b>Aspen`.
fn with_games(sandbox: Sandbox) -> Sandbox {
    let mut games = String::new();
    for round in 0..30 {
        let name = if round < 20 { "Alder" } else { "<b>Aspen" };
        let tags = [("White", name), ("Black", "birch"), ("Round", &round.to_string())];
        games += &game(
            &tags,
            "1. Nc3 {[%clk 0:03:00]} e5 {[%clk 0:02:58]} 2. g3 {[%clk 0:02:55]} d5 {[%clk 0:02:50]} 3. Bg2",
        );
    }
    sandbox.write("a.pgn", games);
    sandbox.with_lc0_network()
}

#[test]
fn only_the_players_accounts_get_their_habits_and_the_report_is_about_them() {
    let sandbox = with_games(Sandbox::new());
    let mimic = format!("mimic a.pgn --player alder --player <b>aspen --base net.pb --out alder {SMALL}");
    let rows = sandbox.json(&mimic);
    assert_eq!(rows.last().unwrap()["games"], 30);
    assert_contains(&sandbox.read_text("alder/all-games/config.toml"), "reserve = 0.0");
    assert_eq!(sandbox.json(&mimic).last(), rows.last());

    let tuned = sandbox.json("predict moves a.pgn --model alder");
    let base = sandbox.json("predict moves a.pgn --model net.pb");
    for (tuned, base) in tuned.iter().zip(&base) {
        if tuned["ply"].as_u64().unwrap() % 2 == 0 {
            assert_eq!(tuned["as"], "Alder");
            assert_eq!(tuned["moves"][0]["uci"], tuned["played"]);
        } else {
            assert_eq!(tuned, base);
        }
    }
    sandbox.write("other.pgn", game(&[("White", "cedar")], "1. e4"));
    assert_contains(&sandbox.stderr("predict moves other.pgn --model alder"), "is in none of these games");

    let page = sandbox.read_text("alder/report.html");
    for part in [
        "<h1>Alder</h1>",
        "1.Nc3 e5 2.g3 d5 3.Bg2",
        "+30 =0 −0",
        "On the clock",
        "Nc3 in 30 of 30 games",
        "♞",
    ] {
        assert_contains(&page, part);
    }
    assert_lacks(&page, "<b>Aspen");
    assert!(page.find("With White") < page.find("Moves matched"));
    sandbox.fails("mimic a.pgn --player alder --player ash --base net.pb --out other", FAILURE, &["ash"]);
    assert!(tuned.iter().all(|line| line.get("seconds").is_none()), "30 steps do not teach think time");

    sandbox.json("forget <b>aspen --model alder");
    assert!(!sandbox.path("alder/report.html").exists());
    assert_lacks(&sandbox.read_text("alder/all-games/config.toml"), "aspen");
    sandbox.json("evaluate alder");
    assert_lacks(&sandbox.read_text("alder/report.html"), "Aspen");
}

#[test]
fn with_nothing_to_validate_on_the_engine_still_learns_from_all_the_games() {
    let sandbox = with_games(Sandbox::new());
    for (out, setting) in [("never", "validate.every=0"), ("late", "validate.from_ply=500")] {
        sandbox
            .json(&format!("mimic a.pgn --player alder --base net.pb --out {out} {SMALL} --set validate.patience=3 --set {setting}"));
        assert_eq!(sandbox.metrics(&format!("{out}/all-games")).len(), 30);
    }
    sandbox.json(&format!("mimic a.pgn --player alder --base never --out again {SMALL}"));
    assert!(sandbox.read("again/assets/base.pb.gz") == sandbox.read("never/all-games/model.safetensors"));
}

#[test]
fn a_run_is_a_base_with_or_without_its_style_model() {
    let sandbox = with_games(Sandbox::with_model());
    let frozen =
        "--set optimiser.learning_rate=0 --set model.moves.flipped_share=0 --set model.moves.lookahead=false";
    sandbox.json(&format!("train moves --data data --style run --base net.pb --out tuned {SMALL}"));
    sandbox.json(&format!("train moves --data data --base tuned --out again {SMALL} {frozen}"));
    let moves = |model: &str| {
        column(&sandbox.json(&format!("predict moves dumps --max-games 1 --model {model}")), "moves")
    };
    assert_eq!(moves("again"), moves("tuned"));
    assert_ne!(moves("again"), moves("net.pb"));
    assert_contains(&sandbox.read_text("again/config.toml"), "preset = \"population\"");

    sandbox.json(&format!("mimic a.pgn --player alder --base again --out alder {SMALL}"));
    assert_eq!(sandbox.uci("--model alder", "go"), ["bestmove b1c3"]);
}

#[test]
fn a_run_of_an_earlier_default_preset_resumes_without_naming_it() {
    let sandbox = with_games(Sandbox::with_dataset());
    for (command, preset) in
        [("train moves --data data --out tuned", "tune"), ("mimic a.pgn --player alder --out alder", "mimic")]
    {
        let command = format!("{command} --base net.pb {SMALL}");
        let first = sandbox.first_row(&format!("{command} --preset {preset}"));
        assert_eq!(sandbox.first_row(&command)["loss"], first["loss"]);
    }
}

#[test]
fn with_both_views_equal_a_board_and_its_flipped_twin_get_flipped_predictions() {
    let sandbox = Sandbox::with_dataset().with_lc0_network();
    sandbox.json(&format!(
        "train moves --data data --base net.pb --out even {SMALL} --set model.moves.flipped_share=0.5"
    ));
    let probabilities = |model: &str, board: &str| {
        let mut command = sandbox.command(&format!("predict moves --model {model} --json --fen"));
        let line = lines(&stdout_of(command.arg(format!("{board} w - - 0 30")))).remove(0);
        column(line["moves"].as_array().unwrap(), "p")
    };
    let [board, flipped] = ["6k1/5ppp/8/8/8/2N5/1P6/K7", "1k6/ppp5/8/8/8/5N2/6P1/7K"];
    assert_eq!(probabilities("even", board), probabilities("even", flipped));
    assert_ne!(probabilities("net.pb", board), probabilities("net.pb", flipped));
}

#[test]
fn few_games_move_only_the_adapters_and_new_layers() {
    let sandbox = with_games(Sandbox::new());
    for (out, steps) in [("short", 2), ("long", 30)] {
        sandbox.json(&format!("mimic a.pgn --player alder --base net.pb --out {out} --steps {steps}"));
    }
    let [short, long] = ["short", "long"].map(|run| {
        SavedModel::decode(&sandbox.read(&format!("{run}/model.safetensors")), run).unwrap().arrays
    });
    for name in ["tower.blocks.0.first.conv.weight", "policy.norm.bias"] {
        assert_eq!(short[name], long[name], "{name}");
    }
    assert_ne!(
        short["tower.blocks.0.first.adapter.up.weight"],
        long["tower.blocks.0.first.adapter.up.weight"]
    );
}

#[test]
fn another_run_is_compared_on_the_same_positions() {
    let sandbox = Sandbox::with_model().with_lc0_network();
    for (out, rate) in [("tuned", 0.01), ("untuned", 0.0)] {
        let rate = format!("--set optimiser.learning_rate={rate} --set schedule.warmup=0");
        sandbox
            .json(&format!("train moves --data data --base net.pb --preset tune --out {out} {SMALL} {rate}"));
    }
    let rows = sandbox.json("evaluate tuned --against untuned --quick");
    let perplexity = |variant: &str| {
        let row = rows.iter().find(|row| row["table"] == "variants" && row["variant"] == variant);
        row.unwrap()["perplexity"].as_f64().unwrap()
    };
    assert!((perplexity("other_model") - perplexity("base")).abs() < 1e-3);
    assert!(perplexity("general") < perplexity("other_model") - 1.0);
    assert!(rows.iter().any(|row| row["table"] == "later_gains" && row["over"] == "other_model"));
    sandbox.fails("evaluate run --against tuned", USAGE_ERROR, &["--against is only for a move model"]);
    sandbox.fails("evaluate tuned --against run", USAGE_ERROR, &["is from `train style`"]);
}
