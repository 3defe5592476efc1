//! `train moves`, `predict moves` and `uci`.

use chessprint_config::Settings;

use crate::support::{Sandbox, TINY, game, number, wait_until};

pub const SMALL: &str = "--set model.moves.blocks=1 --set model.moves.filters=8 --set model.moves.head_filters=8 \
                         --set model.moves.width=16 --set batch.examples=32 --set schedule.warmup=10 --set validate.every=50 \
                         --set validate.batches=2 --set train.reserve=0.2";

fn train(out: &str, flags: &str) -> String {
    format!("train moves --data data --style run --out {out} {SMALL} {flags}")
}

/// With a move model in `moves`, and the dataset's players in `gallery`.
fn trained(steps: u32) -> Sandbox {
    let sandbox = Sandbox::with_model();
    sandbox.json(&train("moves", &format!("--steps {steps}")));
    sandbox.json("enroll --data data --model run --out gallery");
    sandbox
}

#[test]
fn a_killed_run_ends_on_the_same_bytes_with_other_workers() {
    let sandbox = Sandbox::with_model();
    for preset in ["compact", "thesis-small"] {
        let (killed, flags) = (format!("killed-{preset}"), format!("--steps 300 --preset {preset}"));
        sandbox.json(&train(preset, &flags));
        let running =
            sandbox.spawn(&train(&killed, &format!("{flags} --threads 1 --set runtime.checkpoint_steps=10")));
        wait_until(|| sandbox.steps(&killed).len() > 15);
        drop(running);
        // What was prepared is made again if it is lost.
        sandbox.write(&format!("{killed}/assets/vectors.safetensors"), "damaged");
        assert!(
            sandbox.text(&train(&killed, &format!("{flags} --workers 3"))).1.contains("resuming after step")
        );
        assert!(
            sandbox.read(&format!("{killed}/model.safetensors"))
                == sandbox.read(&format!("{preset}/model.safetensors"))
        );
    }
}

#[test]
fn the_evaluation_finds_that_a_player_is_best_predicted_from_their_own_games() {
    // Habits are in a few plies of each game, so it takes many games for them to stand out from chance.
    let sandbox = Sandbox::with_games_a_month(700);
    sandbox.json(&format!("train style --data data --out run --steps 200 {TINY}"));
    sandbox.json(&train("moves", "--steps 500"));
    let rows = sandbox.json("evaluate moves --set evaluate.positions=8000");
    for group in ["seen", "unseen"] {
        let figure = |variant: &str, key: &str| {
            let is_it = |row: &&serde_json::Value| {
                row["table"] == "variants" && row["group"] == group && row["variant"] == variant
            };
            number(&rows.iter().find(is_it).unwrap()[key])
        };
        let [own, general, other] =
            ["model", "general", "other_player"].map(|variant| figure(variant, "top_1"));
        assert!(own > general.max(other), "{group}: {own} {general} {other}");
        // A guess has about 30 moves to choose from.
        assert!(figure("general", "perplexity") < 22.0, "{}", figure("general", "perplexity"));
    }
    assert!(String::from_utf8(sandbox.read("moves/report.html")).unwrap().contains("By phase of the game"));
    assert!(sandbox.text("compare moves run").0.contains("top-5"));
}

#[test]
fn games_that_were_trained_on_are_not_asked_about_in_another_dataset() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&format!("train moves --data data --out moves --steps 2 --holdout 0 {SMALL}"));
    sandbox.json("ingest dumps --min-games 1 --set select.max_games=4 --out early");
    sandbox.fails("evaluate moves --data early", 1, &["were trained on"]);
    let (_, log) =
        sandbox.text(&format!("train moves --data data --init moves --out more --steps 2 {SMALL}"));
    assert!(log.contains("train.holdout") && log.contains("now held out"), "{log}");
}

#[test]
fn a_prediction_knows_its_player_and_nothing_of_the_future() {
    let sandbox = trained(40);
    let name = crate::support::text(&sandbox.json("players data")[0]["player"]);
    let start = "1. e4 {[%clk 0:03:00]} e5 {[%clk 0:02:58]} 2. Nf3 {[%clk 0:02:55]}";
    let predict = |white: &str, result: &str, rest: &str| {
        sandbox.write("a.pgn", game(&[("White", white), ("Result", result)], &format!("{start} {rest}")));
        let (out, log) = sandbox.text("predict moves a.pgn --model moves --gallery gallery --json");
        (crate::support::lines(&out).iter().take(4).map(|row| row["moves"].clone()).collect::<Vec<_>>(), log)
    };
    let (own, _) = predict(&name, "1-0", "Nc6 {[%clk 0:02:50]} 3. Bb5 {[%clk 0:02:54]}");
    assert_eq!(own, predict(&name, "*", "f6 {[%clk 0:00:01]}").0);
    let ((stranger, notice), (nobody, _)) = (predict("Stranger", "1-0", "Nc6"), predict("?", "1-0", "Nc6"));
    assert!(
        stranger == nobody && stranger[0] != own[0] && notice.contains("\"Stranger\" is not in the gallery")
    );

    let (_, log) = sandbox.text("predict moves dumps --max-games 10 --model moves --gallery gallery");
    assert!(log.contains("a reference game") && !notice.contains("a reference game"), "{log}");
    sandbox.json(&format!("train style --data data --out other --steps 2 {TINY}"));
    sandbox.json("enroll --data data --model other --out others");
    sandbox.fails("predict moves a.pgn --model moves --gallery others", 2, &["another style model"]);
    sandbox.fails("predict moves a.pgn --model run", 2, &["train style", "train moves"]);
    sandbox.fails("enroll a.pgn --model moves --out none", 2, &["train style", "train moves"]);
    sandbox.fails("predict moves --fen 8/8 --model moves", 2, &["--fen"]);
}

#[test]
fn the_engine_waits_for_stop_and_survives_nonsense() {
    let sandbox = crate::lc0::with_network(Sandbox::new());
    let only = "position fen 7k/8/8/3pP3/8/8/8/K7 w - d6 0 9\ngo infinite searchmoves e5d6\nisready\nstop";
    assert_eq!(sandbox.uci("--model net.pb", only), ["readyok", "bestmove e5d6"]);
    let nonsense = "\u{feff}what isready\r\nposition startpos moves e2e5\ngo wtime -1 btime\nstop\nposition fen 7k/5Q2/8/8/8/8/8/K7 b\ngo\nquit\ngo";
    assert_eq!(
        sandbox.uci("--model net.pb", nonsense),
        ["readyok", "info string \"e2e5\" is not a legal move", "bestmove 0000", "bestmove 0000"]
    );
}

/// Blocks, filters, head filters, layers, width, activation and embedding; then steps, optimiser, momentum, rate, decay,
/// the schedule's period and factor, and players. Adam is AdamW with no decay.
const THESIS: [&str; 12] = [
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

#[test]
fn every_row_of_the_thesis_is_a_setting_and_its_last_two_are_the_presets() {
    let keys = "model.moves.blocks model.moves.filters model.moves.head_filters model.moves.layers model.moves.width \
                model.moves.activation model.embedding train.steps optimiser.kind optimiser.momentum optimiser.learning_rate \
                optimiser.weight_decay schedule.every schedule.factor batch.players";
    let settings = |preset: &str, row: &str| {
        let values: String = keys
            .split(' ')
            .zip(row.split_whitespace())
            .map(|(key, value)| format!("{key} = {value}\n"))
            .collect();
        Settings::from_toml(&format!("task = 'moves'\npreset = '{preset}'\n{values}")).unwrap()
    };
    let rows = THESIS.map(|row| settings("thesis-adamw", row));
    assert_eq!(rows[10], settings("thesis-adamw", ""));
    assert_eq!(settings("thesis-sgd", THESIS[11]), settings("thesis-sgd", ""));
}
