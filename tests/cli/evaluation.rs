//! `evaluate` and `compare`.

use serde_json::{Value, json};

use crate::support::{Sandbox, TINY, game, number, text};

fn table<'a>(rows: &'a [Value], name: &'a str) -> impl Iterator<Item = &'a Value> {
    rows.iter().filter(move |row| row["table"] == name)
}

#[test]
fn parts_and_a_checkpoint_of_the_last_step_give_the_same_figures() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&format!(
        "train style --data data --out run --steps 20 --set runtime.checkpoint_steps=10 {TINY}"
    ));
    let whole = sandbox.json("evaluate run");
    assert_eq!(table(&whole, "conditions").count(), 3 * 11);

    let embedded =
        |part: &str| number(&sandbox.json(&format!("evaluate run --part {part}"))[0]["blocks_embedded"]);
    assert_eq!([embedded("0/3"), embedded("1/3"), embedded("0/3"), embedded("0/1")], [4.0, 4.0, 0.0, 4.0]);
    assert_eq!(sandbox.json("evaluate run --threads 1"), whole);
    assert!(!sandbox.path("run/evaluation").exists());

    assert_eq!(sandbox.json("evaluate run --checkpoint 20"), whole);
    let report = sandbox.read("run/report.json");
    assert_ne!(sandbox.json("evaluate run --checkpoint 10"), whole);
    assert!(sandbox.read("run/report.json") == report && sandbox.path("run/report-step-10.html").exists());
    sandbox.json("evaluate run --checkpoint run/checkpoints/step-00000010.safetensors --part 0/12");
    sandbox.fails("evaluate run --checkpoint run/model.safetensors", 1, &["no checkpoint"]);
    sandbox.fails("evaluate run --checkpoint 7", 1, &["no checkpoint 7", "[20, 10]"]);
}

#[test]
fn in_another_dataset_trained_players_are_known_by_name() {
    let sandbox = Sandbox::with_model();
    let own = sandbox.json("evaluate run --set evaluate.query_games=[2]");
    // A newcomer whose name comes first moves everyone's row.
    let games = (0..4).map(|round| game(&[("White", "!new"), ("Round", &round.to_string())], "1. a3 a6"));
    sandbox.write("new.pgn", games.collect::<String>());
    sandbox.json("ingest dumps new.pgn --select all --out more");
    let other = sandbox.json("evaluate run --data more --set evaluate.query_games=[2]");
    let players = |rows| {
        table(rows, "everyone").map(|row| (text(&row["group"]), number(&row["players"]))).collect::<Vec<_>>()
    };
    assert_eq!(players(&own), [("unseen".into(), 4.0), ("seen".into(), 16.0), ("all".into(), 20.0)]);
    assert_eq!(players(&other), [("unseen".into(), 5.0), ("seen".into(), 16.0), ("all".into(), 21.0)]);
    assert_eq!(sandbox.list("run").iter().filter(|name| name.starts_with("report")).count(), 4);

    sandbox.write("key", "sixteen bytes or more");
    sandbox.json("ingest dumps --pseudonymise key --out hidden");
    let hidden = sandbox.json("evaluate run --data hidden --set evaluate.query_games=[2]");
    assert_eq!(players(&hidden), [("all".into(), 20.0)]);
}

/// 3,000 players play one game over and over, in pairs who share it, so each has exactly one rival. They fill more
/// than one block.
#[test]
fn twins_are_told_apart_only_in_pools_that_hold_one_of_them() {
    let sandbox = Sandbox::with_model();
    let pawns: Vec<_> = "abcdefgh".chars().collect();
    let mut games = String::new();
    for player in 0..3000 {
        // Of the eight pawns, each stays, steps or leaps, as the digits of the pair's number say.
        let digits = (0..8).map(|place| (player / 2 + 1) / 3_usize.pow(place) % 3);
        let pushes = pawns.iter().zip(digits).filter(|&(_, digit)| digit > 0);
        let replies = ["Nc6", "Nb8"].into_iter().cycle();
        let moves: String = pushes
            .zip(replies)
            .map(|((file, digit), reply)| format!("{file}{} {reply} ", 2 + digit))
            .collect();
        for round in ["1", "2"] {
            games += &game(
                &[("White", &format!("p{}", player * 7 % 3000)), ("Round", round)],
                &format!("1. {moves}"),
            );
        }
    }
    sandbox.write("twins.pgn", games);
    sandbox.json("ingest twins.pgn --select all --out twins");
    let rows =
        sandbox.json("evaluate run --data twins --set evaluate.conditions=[] --set evaluate.pool=1500");
    let everyone = table(&rows, "everyone").next().unwrap();
    assert_eq!(
        [&everyone["queries"], &everyone["p_at_1"], &everyone["baseline_p_at_1"]],
        [&json!(3000), &json!(0.0), &json!(0.0)]
    );
    assert!(number(&everyone["p_at_5"]) > 0.99, "{everyone}");
    for pool in table(&rows, "pools").filter(|pool| number(&pool["candidates"]) >= 500.0) {
        let expected = 1.0 - (number(&pool["candidates"]) - 1.0) / 2999.0;
        assert!((number(&pool["p_at_1"]) - expected).abs() < 0.02 && pool["draws"] == 50, "{pool}");
    }
    assert_eq!(table(&rows, "pools").count(), 12);
}

#[test]
fn runs_are_compared_by_what_differs() {
    let sandbox = Sandbox::with_model();
    sandbox.json(&format!("train style --data data --out other --steps 20 --seed 5 {TINY}"));
    let figures = sandbox.json("evaluate run --set evaluate.conditions=[]");
    let [first, second] = &sandbox.json("compare run other")[..] else { panic!() };
    assert_eq!(
        [&first["settings"], &second["settings"]],
        [&json!({"train.seed": 1}), &json!({"train.seed": 5})]
    );
    assert_eq!(first["figures"][0]["p_at_1"], table(&figures, "query_games").next().unwrap()["p_at_1"]);
    let (words, warnings) = sandbox.text("compare run other");
    assert!(words.contains("train.seed") && words.contains("P@1 (held out), 20 games"), "{words}");
    assert!(warnings.contains("other has no figures"));
}
