//! `train moves`, `predict moves` and `uci`.

use chessprint_config::Settings;
use serde_json::Value;

use crate::support::{
    FAILURE, Sandbox, TINY, USAGE_ERROR, assert_contains, assert_lacks, column, game, lines, number, text,
    wait_until,
};

/// Flags for a move model that trains in seconds.
pub const SMALL: &str = "--set model.moves.blocks=1 --set model.moves.filters=8 --set model.moves.head_filters=8 \
                         --set model.moves.width=16 --set batch.examples=32 --set schedule.warmup=10 --set validate.every=50 \
                         --set validate.batches=2 --set train.reserve=0.2";

fn train_command(out: &str, flags: &str) -> String {
    format!("train moves --data data --style run --out {out} {SMALL} {flags}")
}

#[test]
fn a_killed_run_produces_a_bit_identical_model_with_other_workers() {
    let sandbox = Sandbox::with_model();
    for preset in ["compact", "thesis-small"] {
        let flags = format!("--steps 300 --preset {preset}");
        sandbox.json(&train_command(preset, &flags));

        let killed = format!("killed-{preset}");
        let train = train_command(&killed, &flags);
        let running = sandbox.spawn(&format!("{train} --threads 1 --set runtime.checkpoint_steps=10"));
        wait_until(|| sandbox.steps(&killed).len() > 15);
        running.kill();

        // Precomputed player vectors are computed again if they are lost.
        for name in sandbox.list(&format!("{killed}/prepared")) {
            sandbox.write(&format!("{killed}/prepared/{name}"), "damaged");
        }
        assert_contains(&sandbox.stderr(&format!("{train} --workers 3")), "resuming after step");
        sandbox.assert_same_model(&killed, preset);
    }
}

/// The evaluation's row for one group of players and one variant of the model.
fn variant_row<'a>(rows: &'a [Value], group: &str, variant: &str) -> &'a Value {
    rows.iter()
        .find(|row| row["table"] == "variants" && row["group"] == group && row["variant"] == variant)
        .unwrap()
}

fn top_1_after_the_opening(rows: &[Value], group: &str, variant: &str) -> f64 {
    let mut hits = 0.0;
    let mut positions = 0.0;
    for row in rows.iter().filter(|row| row["table"] == "phases" && row["phase"] != "opening") {
        if row["group"] == group && row["variant"] == variant && row["positions"] != 0 {
            hits += number(&row["top_1"]) * number(&row["positions"]);
            positions += number(&row["positions"]);
        }
    }
    hits / positions
}

#[test]
fn the_evaluation_finds_that_a_player_is_best_predicted_from_their_own_games() {
    // Habits show in a few plies of each game, so it takes many games for them to stand out from noise.
    let sandbox = Sandbox::with_games_a_month(700);
    sandbox.json(&format!("train style --data data --out run --steps 200 {TINY}"));
    sandbox.json(&train_command("moves", "--steps 500"));
    let rows = sandbox.json("evaluate moves --set evaluate.positions=8000");
    for group in ["seen", "unseen"] {
        let own = number(&variant_row(&rows, group, "model")["top_1"]);
        for variant in ["general", "other_player"] {
            let top_1 = number(&variant_row(&rows, group, variant)["top_1"]);
            assert!(own > top_1, "{group}: {own} with their own games, and {top_1} for {variant}");
        }
        // A uniform guess has about 30 moves to choose from.
        let perplexity = number(&variant_row(&rows, group, "general")["perplexity"]);
        assert!(perplexity < 22.0, "{group}: {perplexity}");

        let is_vector_row = |row: &&Value| row["group"] == group && row["over"] == "other_vector_alone";
        let later = rows.iter().find(is_vector_row).unwrap();
        let gain = number(&later["gain"]);
        let own = top_1_after_the_opening(&rows, group, "no_repertoire");
        assert!((gain - own + top_1_after_the_opening(&rows, group, "other_vector_alone")).abs() < 1e-9);
        assert!(number(&later["low"]) < gain && gain < number(&later["high"]), "{later}");
    }
    assert_contains(&sandbox.read_text("moves/report.html"), "By phase of the game");
    assert_contains(&sandbox.stdout("compare moves run"), "top-5");
}

#[test]
fn games_that_were_trained_on_are_not_evaluated_in_another_dataset() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&format!("train moves --data data --out moves --steps 2 --holdout 0 {SMALL}"));
    sandbox.json("ingest dumps --min-games 1 --set select.max_games=4 --out early");
    sandbox.fails("evaluate moves --data early", FAILURE, &["were trained on"]);
    let log = sandbox.stderr(&format!("train moves --data data --init moves --out more --steps 2 {SMALL}"));
    assert_contains(&log, "train.holdout");
    assert_contains(&log, "now held out");
}

/// What `predict moves` prints for a game.
struct Prediction {
    /// The candidate moves at each of the first four plies.
    plies: Vec<Value>,
    log: String,
}

/// Predicts a game whose first three plies are always the same, and go on with `continuation`.
fn predict(sandbox: &Sandbox, white: &str, result: &str, continuation: &str) -> Prediction {
    let opening = "1. e4 {[%clk 0:03:00]} e5 {[%clk 0:02:58]} 2. Nf3 {[%clk 0:02:55]}";
    let moves = format!("{opening} {continuation}");
    sandbox.write("a.pgn", game(&[("White", white), ("Result", result)], &moves));
    let (output, log) = sandbox.text("predict moves a.pgn --model moves --gallery gallery --json");
    let mut plies = column(&lines(&output), "moves");
    plies.truncate(4);
    Prediction { plies, log }
}

#[test]
fn a_prediction_knows_its_player_and_nothing_of_the_future() {
    let sandbox = Sandbox::with_model();
    sandbox.json(&train_command("moves", "--steps 40"));
    sandbox.json("enroll --data data --model run --out gallery");
    let player = text(&sandbox.first_row("players data")["player"]);

    let enrolled = predict(&sandbox, &player, "1-0", "Nc6 {[%clk 0:02:50]} 3. Bb5 {[%clk 0:02:54]}");
    let with_another_future = predict(&sandbox, &player, "*", "f6 {[%clk 0:00:01]}");
    assert_eq!(enrolled.plies, with_another_future.plies);

    let stranger = predict(&sandbox, "Stranger", "1-0", "Nc6");
    let anonymous = predict(&sandbox, "?", "1-0", "Nc6");
    assert_eq!(stranger.plies, anonymous.plies);
    assert_ne!(stranger.plies[0], enrolled.plies[0]);
    assert_contains(&stranger.log, "\"Stranger\" is not in the gallery");
    assert_lacks(&stranger.log, "a reference game");

    let log = sandbox.stderr("predict moves dumps --max-games 10 --model moves --gallery gallery");
    assert_contains(&log, "a reference game");
    assert_wrong_inputs_are_refused(&sandbox);
}

/// A gallery of another style model, a model of another task, and a bad FEN.
fn assert_wrong_inputs_are_refused(sandbox: &Sandbox) {
    sandbox.json(&format!("train style --data data --out other --steps 2 {TINY}"));
    sandbox.json("enroll --data data --model other --out others");
    sandbox.fails(
        "predict moves a.pgn --model moves --gallery others",
        USAGE_ERROR,
        &["another style model"],
    );
    sandbox.fails("predict moves a.pgn --model run", USAGE_ERROR, &["train style", "train moves"]);
    sandbox.fails("enroll a.pgn --model moves --out none", USAGE_ERROR, &["train style", "train moves"]);
    sandbox.fails("predict moves --fen 8/8 --model moves", USAGE_ERROR, &["--fen"]);
}

#[test]
fn the_engine_waits_for_stop_and_survives_nonsense() {
    let sandbox = Sandbox::new().with_lc0_network();
    let infinite_search = "position fen 7k/8/8/3pP3/8/8/8/K7 w - d6 0 9\n\
                           go infinite searchmoves e5d6\n\
                           isready\n\
                           stop";
    assert_eq!(sandbox.uci("--model net.pb", infinite_search), ["readyok", "bestmove e5d6"]);

    let nonsense = "\u{feff}what isready\r\n\
                    position startpos moves e2e5\n\
                    go wtime -1 btime\n\
                    stop\n\
                    position fen 7k/5Q2/8/8/8/8/8/K7 b\n\
                    go\n\
                    quit\n\
                    go";
    assert_eq!(
        sandbox.uci("--model net.pb", nonsense),
        ["readyok", "info string \"e2e5\" is not a legal move", "bestmove 0000", "bestmove 0000"]
    );
}

/// The setting that each column of [`THESIS_ROWS`] gives.
const THESIS_COLUMNS: [&str; 15] = [
    "model.moves.blocks",
    "model.moves.filters",
    "model.moves.head_filters",
    "model.moves.layers",
    "model.moves.width",
    "model.moves.activation",
    "model.embedding",
    "train.steps",
    "optimiser.kind",
    "optimiser.momentum",
    "optimiser.learning_rate",
    "optimiser.weight_decay",
    "schedule.every",
    "schedule.factor",
    "batch.players",
];

/// The twelve move models that the thesis trained. Its Adam is AdamW with no weight decay.
const THESIS_ROWS: [&str; 12] = [
    "12 128 128 5 4096 'relu' 512 40000 'sgd' 0.9 0.01 0.0001 40000 0.1 40",
    "12 128 128 5 4096 'relu' 768 27500 'sgd' 0.9 0.01 0.0001 40000 0.1 40",
    "12 128 128 5 4096 'relu' 512 27500 'adamw' 0.9 0.003 0.0001 40000 0.1 40",
    "12 128 128 5 4096 'swish' 512 27500 'adamw' 0.9 0.0003 0.0 40000 0.1 40",
    "12 128 128 5 4096 'swish' 512 47500 'sgd' 0.1 0.0003 0.0 10000 0.3 40",
    "12 128 128 5 4096 'tanh' 512 48000 'sgd' 0.9 0.1 0.0001 10000 0.3 40",
    "8 64 80 3 3072 'relu' 768 54500 'adamw' 0.9 0.01 0.0 40000 0.1 32",
    "6 64 64 2 3072 'relu' 512 72000 'adamw' 0.9 0.1 0.0 40000 0.1 32",
    "6 64 64 3 3072 'swish' 512 92000 'adamw' 0.9 0.0001 0.0 40000 0.1 32",
    "6 64 80 3 3072 'tanh' 512 89000 'adamw' 0.9 0.1 0.0001 40000 0.1 32",
    "6 64 80 3 3072 'tanh' 512 54500 'adamw' 0.9 0.01 0.0001 10000 0.3 32",
    "6 64 64 3 3072 'relu' 512 133500 'sgd' 0.1 0.001 0.0 40000 0.1 32",
];

/// A preset, overridden by one of [`THESIS_ROWS`], or by nothing if `row` is empty.
fn settings(preset: &str, row: &str) -> Settings {
    let mut toml = format!("task = 'moves'\npreset = '{preset}'\n");
    for (key, value) in THESIS_COLUMNS.iter().zip(row.split_whitespace()) {
        toml += &format!("{key} = {value}\n");
    }
    Settings::from_toml(&toml).unwrap()
}

#[test]
fn every_row_of_the_thesis_is_a_setting_and_its_last_two_are_the_presets() {
    let rows = THESIS_ROWS.map(|row| settings("thesis-adamw", row));
    assert_eq!(rows[10], settings("thesis-adamw", ""));
    assert_eq!(settings("thesis-sgd", THESIS_ROWS[11]), settings("thesis-sgd", ""));
}
