//! `evaluate` and `compare`.

use serde_json::{Value, json};

use crate::support::{
    FAILURE, Sandbox, TINY, USAGE_ERROR, assert_close, assert_contains, game, number, simulated_month, text,
};

/// The rows of one of the report's tables.
fn table<'a>(rows: &'a [Value], name: &str) -> Vec<&'a Value> {
    rows.iter().filter(|row| row["table"] == name).collect()
}

#[test]
fn parts_and_a_checkpoint_of_the_last_step_give_the_same_figures() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&format!(
        "train style --data data --out run --steps 20 --set runtime.checkpoint_steps=10 {TINY}"
    ));
    let whole = sandbox.json("evaluate run");
    // Three groups of players under each of eleven conditions.
    assert_eq!(table(&whole, "conditions").len(), 3 * 11);
    assert_parts_add_up_to(&sandbox, &whole);
    assert_checkpoints_are_evaluated(&sandbox, &whole);
}

#[test]
fn games_without_clocks_are_not_measured_under_conditions_on_the_clock() {
    let sandbox = Sandbox::with_model();
    let games = simulated_month("2023-01", 300).replace("[%clk ", "[");
    sandbox.write("no-clocks.pgn", games);
    sandbox.json("ingest no-clocks.pgn --min-games 4 --out no-clocks");
    let rows = sandbox.json("evaluate run --data no-clocks --set evaluate.query_games=[2]");
    let mut conditions: Vec<_> =
        table(&rows, "conditions").iter().map(|row| text(&row["condition"])).collect();
    conditions.dedup();
    assert_eq!(conditions, ["unchanged", "shuffled", "opening_hidden"]);
}

/// Each part embeds only the blocks that no earlier part has, and together they give the `whole` evaluation.
fn assert_parts_add_up_to(sandbox: &Sandbox, whole: &[Value]) {
    for (part, blocks) in [("0/3", 2.0), ("1/3", 2.0), ("0/3", 0.0), ("0/1", 1.0)] {
        let row = sandbox.first_row(&format!("evaluate run --part {part}"));
        assert_eq!(number(&row["blocks_embedded"]), blocks, "{part}");
    }
    assert_eq!(sandbox.json("evaluate run --threads 1"), whole);
    assert!(!sandbox.path("run/evaluation").exists());
}

#[test]
fn neither_the_pool_nor_the_quick_mode_changes_the_figures_among_everyone() {
    let sandbox = Sandbox::with_model();
    let whole = sandbox.json("evaluate run");
    let report = sandbox.read("run/report.json");
    let quick = sandbox.json("evaluate run --quick");
    assert_eq!(quick.iter().collect::<Vec<_>>(), table(&whole, "everyone"));
    assert!(sandbox.read("run/report.json") == report);
    assert!(sandbox.path("run/report-quick.html").exists());

    let small_pool = sandbox.json("evaluate run --set evaluate.pool=5");
    for name in ["everyone", "pools"] {
        for key in ["p_at_1", "baseline_p_at_1"] {
            let figures = |rows| table(rows, name).iter().map(|row| row[key].clone()).collect::<Vec<_>>();
            assert_eq!(figures(&small_pool), figures(&whole), "{name} {key}");
        }
    }
}

#[test]
fn an_evaluation_that_waits_finishes_once_every_part_is_done() {
    let sandbox = Sandbox::with_model();
    let mut waiting = sandbox.spawn("evaluate run --quick --wait");
    sandbox.json("evaluate run --quick --part 0/2");
    assert!(!waiting.has_exited());
    sandbox.json("evaluate run --quick --part 1/2");
    assert_eq!(waiting.exit_status(), Some(0));
    assert!(sandbox.path("run/report-quick.json").exists());
}

/// The last checkpoint gives the `whole` evaluation, and an earlier one gets a report of its own.
fn assert_checkpoints_are_evaluated(sandbox: &Sandbox, whole: &[Value]) {
    assert_eq!(sandbox.json("evaluate run --checkpoint 20"), whole);
    let report = sandbox.read("run/report.json");
    assert_ne!(sandbox.json("evaluate run --checkpoint 10"), whole);
    assert!(sandbox.read("run/report.json") == report);
    assert!(sandbox.path("run/report-step-10.html").exists());

    sandbox.json("evaluate run --checkpoint run/checkpoints/step-00000010.safetensors --part 0/12");
    sandbox.fails("evaluate run --checkpoint run/model.safetensors", FAILURE, &["no checkpoint"]);
    sandbox.fails("evaluate run --checkpoint 7", FAILURE, &["no checkpoint 7", "[20, 10]"]);
}

/// Each group's name and its number of players, such as "seen 16".
fn group_sizes(rows: &[Value]) -> Vec<String> {
    table(rows, "everyone")
        .iter()
        .map(|row| format!("{} {}", text(&row["group"]), number(&row["players"])))
        .collect()
}

#[test]
fn in_another_dataset_trained_players_are_known_by_name_or_by_their_games() {
    let sandbox = Sandbox::with_model();
    let own = sandbox.json("evaluate run --set evaluate.query_games=[2]");
    assert_eq!(group_sizes(&own), ["unseen 4", "seen 16", "all 20"]);

    // A newcomer whose name sorts first shifts every other player's index.
    let games = (0..4).map(|round| game(&[("White", "!new"), ("Round", &round.to_string())], "1. a3 a6"));
    sandbox.write("new.pgn", games.collect::<String>());
    sandbox.json("ingest dumps new.pgn --select all --out more");
    let other = sandbox.json("evaluate run --data more --set evaluate.query_games=[2]");
    assert_eq!(group_sizes(&other), ["unseen 5", "seen 16", "all 21"]);
    assert_eq!(sandbox.list("run").iter().filter(|name| name.starts_with("report")).count(), 4);

    sandbox.write("key", "sixteen bytes or more");
    sandbox.json("ingest dumps --pseudonymise key --out hidden");
    let pseudonymised = sandbox.json("evaluate run --data hidden --set evaluate.query_games=[2]");
    assert_eq!(group_sizes(&pseudonymised), group_sizes(&own));
}

/// Enough players to fill more than one block of embeddings.
const TWINS: usize = 3000;

/// A game that is unique to `pair`. Each white pawn advances by its digit of the pair's number in base 3.
fn moves_of_pair(pair: usize) -> String {
    let mut moves = String::from("1. ");
    let mut replies = ["Nc6", "Nb8"].into_iter().cycle();
    let mut digits = pair;
    for file in 'a'..='h' {
        let squares = digits % 3;
        digits /= 3;
        if squares > 0 {
            moves += &format!("{file}{} {} ", 2 + squares, replies.next().unwrap());
        }
    }
    moves
}

/// Each player repeats one game, and shares it with one twin, who is thus their only rival.
fn games_of_twins() -> String {
    let mut games = String::new();
    for player in 0..TWINS {
        let name = format!("p{}", player * 7 % TWINS);
        let moves = moves_of_pair(player / 2 + 1);
        for round in ["1", "2"] {
            games += &game(&[("White", &name), ("Round", round)], &moves);
        }
    }
    games
}

#[test]
fn twins_are_told_apart_only_in_pools_that_hold_one_of_them() {
    let sandbox = Sandbox::with_model();
    sandbox.write("twins.pgn", games_of_twins());
    sandbox.json("ingest twins.pgn --select all --out twins");
    let rows =
        sandbox.json("evaluate run --data twins --set evaluate.conditions=[] --set evaluate.pool=1500");

    let everyone = table(&rows, "everyone")[0];
    assert_eq!(everyone["queries"], json!(TWINS));
    assert_eq!(everyone["p_at_1"], json!(0.0));
    assert_eq!(everyone["baseline_p_at_1"], json!(0.0));
    assert!(number(&everyone["p_at_5"]) > 0.99, "{everyone}");

    let pools = table(&rows, "pools");
    assert_eq!(pools.len(), 12);
    for pool in pools {
        let candidates = number(&pool["candidates"]);
        if candidates >= 500.0 {
            let probability_of_twin = (candidates - 1.0) / (TWINS - 1) as f64;
            assert_close(number(&pool["p_at_1"]), 1.0 - probability_of_twin, 0.02);
            assert_eq!(pool["draws"], 50, "{pool}");
        }
    }
}

#[test]
fn runs_are_compared_by_what_differs() {
    let sandbox = Sandbox::with_model();
    sandbox.json(&format!("train style --data data --out other --steps 20 --seed 5 {TINY}"));
    let figures = sandbox.json("evaluate run --set evaluate.conditions=[]");

    let runs = sandbox.json("compare run other");
    assert_eq!(runs.len(), 2);
    assert_eq!(runs[0]["settings"], json!({"train.seed": 1}));
    assert_eq!(runs[1]["settings"], json!({"train.seed": 5}));
    assert_eq!(runs[0]["figures"][0]["p_at_1"], table(&figures, "query_games")[0]["p_at_1"]);

    let (output, warnings) = sandbox.text("compare run other");
    assert_contains(&output, "train.seed");
    assert_contains(&output, "P@1 (held out), 20 games");
    assert_contains(&warnings, "other has no figures");
}

#[test]
fn runs_that_differ_only_in_their_seed_get_a_mean_and_a_spread() {
    let sandbox = Sandbox::with_model();
    sandbox.json(&format!("train style --data data --out second --steps 20 --seed 2 --workers 2 {TINY}"));
    sandbox.json(&format!("train style --data data --out shorter --steps 10 --seed 3 {TINY}"));
    for run in ["run", "second"] {
        sandbox.json(&format!("evaluate {run} --set evaluate.conditions=[]"));
    }
    let runs = sandbox.json("compare run shorter second run");
    assert!(runs[1]["over_seeds"].is_null());
    let over_seeds = &runs[0]["over_seeds"];
    assert_eq!(over_seeds["runs"], json!(["run", "second"]));

    let [first, second] = [0, 2].map(|run| number(&runs[run]["figures"][0]["p_at_1"]));
    assert_ne!(first, second);
    let figure = &over_seeds["figures"]["P@1 (held out), 1 game"];
    assert_close(number(&figure["mean"]), first.midpoint(second), 1e-12);
    assert_close(number(&figure["deviation"]), (first - second).abs() / 2_f64.sqrt(), 1e-12);
    assert_eq!(sandbox.stdout("compare run shorter second").matches("2 seeds").count(), 1);
}

#[test]
fn a_file_of_vectors_gets_the_protocol_and_the_baseline_of_a_model() {
    let sandbox = Sandbox::with_model();
    sandbox.json("embed --data data --model run --out seats.arrow");
    let of_vectors = sandbox.first_row("evaluate --vectors seats.arrow --data data --out scored");
    let of_model = sandbox.first_row("evaluate run --quick");
    for key in ["table", "group", "queries", "candidates", "baseline_p_at_1"] {
        assert_eq!(of_vectors[key], of_model[key], "{key}");
    }
    assert_eq!(sandbox.list("scored"), [".chessprint-report", "report.html", "report.json"]);

    sandbox.write("seats.csv", "game,black,vector\n");
    sandbox.fails(
        "evaluate --vectors seats.csv --data data --out scored",
        FAILURE,
        &["seats.csv is not an Arrow IPC file"],
    );
    sandbox.fails(
        "evaluate --vectors seats.arrow --data data --out run",
        USAGE_ERROR,
        &["choose another --out"],
    );
    sandbox.fails(
        "embed --data dumps --model run --out seats.arrow",
        FAILURE,
        &["dumps has no manifest.json"],
    );
    sandbox.fails("embed dumps --model run --out seats.csv", USAGE_ERROR, &["must end in .arrow"]);
}
