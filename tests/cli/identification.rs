//! The main job, `run`, and the commands that use its model.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    FAILURE, Sandbox, array, assert_close, assert_contains, assert_lacks, game_between, lines, number, text,
};

#[test]
fn the_main_job_learns_simulated_players_far_above_chance() {
    let sandbox = Sandbox::new();
    let output = sandbox.stdout("run");
    assert_contains(&output, "players are simulated");
    assert_contains(&output, "chessprint run lichess:");
    assert_contains(&sandbox.read_text("chessprint-demo/run/report.html"), "held out");

    let report: Value = serde_json::from_slice(&sandbox.read("chessprint-demo/run/report.json")).unwrap();
    assert_unseen_players_are_identified(&report);
    assert_each_signal_alone_is_weaker(&report);

    let players: Vec<_> =
        sandbox.json("players chessprint-demo").iter().map(|row| text(&row["player"])).collect();
    let strangers: Vec<_> = players.iter().step_by(2).cloned().collect();
    enroll_two_months(&sandbox, &strangers);
    assert_what_games_lack_is_no_likeness(&sandbox, &players[0]);
    // A gallery needs nothing but its own folder.
    fs::remove_dir_all(sandbox.path("chessprint-demo/run")).unwrap();
    assert_third_month_is_identified(&sandbox, &strangers);
    assert_a_match_is_explained(&sandbox, &players[1]);
    assert!(same_player_probability(&sandbox, &players[0], &players[0]) > 0.9);
    assert!(same_player_probability(&sandbox, &players[0], &players[1]) < 0.1);
}

/// A random guess would be right for 0.5% of them.
fn assert_unseen_players_are_identified(report: &Value) {
    let unseen = &report["everyone"][0];
    assert_eq!(unseen["group"], "unseen");
    assert_eq!(unseen["players"], 40);
    assert_eq!(unseen["candidates"], 200);
    assert!(number(&unseen["p_at_1"]) > 0.8, "{unseen}");
    assert!(number(&unseen["baseline_p_at_1"]) < 0.6, "{unseen}");
    assert!((0.0..0.1).contains(&number(&report["calibration_error"])), "{}", report["calibration_error"]);
}

/// P@1 of all players under one of the evaluation's conditions.
fn p_at_1(report: &Value, condition: &str) -> f64 {
    let rows = array(&report["conditions"]);
    let row = rows.iter().find(|row| row["condition"] == condition && row["group"] == "all").unwrap();
    number(&row["p_at_1"])
}

/// The simulated players differ on the board, after the opening and on the clock.
fn assert_each_signal_alone_is_weaker(report: &Value) {
    let unchanged = p_at_1(report, "unchanged");
    assert!(unchanged > 0.8, "{unchanged}");
    for condition in ["board_only", "opening_hidden", "clock_only"] {
        let alone = p_at_1(report, condition);
        assert!((0.05..unchanged).contains(&alone), "{condition}: {alone}");
    }
}

/// The demo's dump of month 1, 2 or 3.
fn dump(month: u32) -> String {
    format!("chessprint-demo/simulated/simulated_2022-0{month}.pgn.zst")
}

/// Enrols everyone but the `strangers` in `gallery`.
fn enroll_two_months(sandbox: &Sandbox, strangers: &[String]) {
    sandbox.write("strangers", strangers.join("\n"));
    let dumps = format!("{} {}", dump(1), dump(2));
    sandbox.json(&format!("enroll {dumps} --model chessprint-demo --out gallery --exclude strangers"));
}

/// Most enrolled players are named, and most strangers are matched to nobody.
fn assert_third_month_is_identified(sandbox: &Sandbox, strangers: &[String]) {
    let (output, warnings) =
        sandbox.text(&format!("identify {} --gallery gallery --top 100 --json", dump(3)));
    assert_lacks(&warnings, "too good");
    let answers = lines(&output);
    let (absent, enrolled): (Vec<_>, Vec<_>) =
        answers.iter().partition(|row| strangers.contains(&text(&row["player"])));
    assert_eq!(absent.len(), 100);
    assert_eq!(enrolled.len(), 100);
    assert!(enrolled.iter().filter(|row| row["likeliest"] == row["player"]).count() > 80);
    assert!(absent.iter().filter(|row| row["likeliest"].is_null()).count() > 80);

    for answer in &answers {
        let matches = array(&answer["matches"]);
        let somebody: f64 = matches.iter().map(|candidate| number(&candidate["probability"])).sum();
        assert_close(somebody + number(&answer["nobody_probability"]), 1.0, 1e-6);
        assert!(matches.is_sorted_by(|a, b| number(&a["score"]) >= number(&b["score"])));
    }
}

/// With 16 moves skipped, nobody has a repertoire or a structure.
fn assert_what_games_lack_is_no_likeness(sandbox: &Sandbox, player: &str) {
    let games = format!("{} --max-games 100", dump(1));
    sandbox.json(&format!("enroll {games} --model chessprint-demo --skip-moves 16 --out late"));
    let similar = sandbox.first_row(&format!("similar {} --player {player} --gallery late", dump(3)));
    let openings: Vec<_> =
        array(&similar["matches"]).iter().map(|found| number(&found["why"]["openings"])).collect();
    assert_eq!(openings, [0.0; 10]);
}

/// An enrolled player is known again by each kind of evidence, and the parts of every score add up to it.
fn assert_a_match_is_explained(sandbox: &Sandbox, player: &str) {
    let identify = format!("identify {} --gallery gallery --player {player}", dump(3));
    let identified = sandbox.first_row(&identify);
    let similar = sandbox.first_row(&format!("similar --gallery gallery --player {player}"));
    let parts = |found: &Value| ["openings", "play", "clock"].map(|part| number(&found["why"][part]));
    for found in array(&identified["matches"]).iter().chain(array(&similar["matches"])) {
        assert_close(parts(found).iter().sum(), number(&found["score"]), 1e-4);
    }

    let best = &identified["matches"][0];
    assert_eq!(best["player"], player);
    assert!(parts(best).iter().all(|&part| part > 0.0), "{best}");
    let words = sandbox.stdout(&identify);
    assert_contains(&words, &format!("The likeness to {player} comes from openings "));
    assert_contains(&words, &text(&best["why"]["lines"][0]["moves"]));
}

/// What `verify` says of `player` in the first month and `other` in the third.
fn same_player_probability(sandbox: &Sandbox, player: &str, other: &str) -> f64 {
    let verify =
        format!("verify {} {} --gallery gallery --player {player} --other {other}", dump(1), dump(3));
    number(&sandbox.first_row(&verify)["probability"])
}

/// The gallery's closest match to the player `Q` of `asked.pgn`.
fn best_match(sandbox: &Sandbox) -> Value {
    let answers = sandbox.json("identify asked.pgn --gallery gallery --player Q");
    assert_eq!(answers.len(), 1);
    answers[0]["matches"][0].clone()
}

#[test]
fn enrolment_drops_duplicates_and_can_hide_the_opening() {
    let sandbox = Sandbox::with_model();
    let alder = game_between("Alder", "?", "1. Nf3 Nf6 2. Nc3 Nc6 3. e4 e5 4. d4 d5 5. Bg5");
    let others = game_between("birch", "cedar", "1. d4 d5 2. c4 e6 3. a3 a6 4. h3");
    sandbox.write("known.pgn", alder.repeat(2) + &others);
    sandbox.write("asked.pgn", game_between("q", "other", "1. e4 e5 2. Nc3 Nc6 3. Nf3 Nf6 4. d4 d5 5. Bg5"));

    let summary = sandbox.first_row("enroll known.pgn --model run --out gallery");
    assert_eq!(summary["skipped"], json!({"duplicate": 1}));
    assert_eq!(summary["players_enrolled"], 3);
    assert!(number(&best_match(&sandbox)["score"]) < 0.99);

    // The two games have transposed by move 4, and only Alder has a fifth move.
    let summary = sandbox.first_row("enroll known.pgn --model run --out gallery --skip-moves 4");
    assert_eq!(summary["skipped"], json!({"duplicate": 1}));
    assert_eq!(summary["players_enrolled"], 1);
    let without_opening = best_match(&sandbox);
    assert_eq!(without_opening["player"], "Alder");
    assert!(number(&without_opening["score"]) > 0.9999);
    assert_eq!(without_opening["why"]["lines"], json!([]));

    sandbox.fails("identify asked.pgn --gallery gallery --player nobody", FAILURE, &["\"nobody\""]);
}

#[test]
fn a_match_lists_the_lines_that_both_have_played() {
    let sandbox = Sandbox::with_model();
    let caro_kann =
        |player: &str, rest: &str| game_between("?", player, &format!("1. e4 c6 2. d4 d5 {rest}"));
    sandbox.write("known.pgn", caro_kann("alder", "3. e5 Bf5") + &caro_kann("alder", "3. Nc3 dxe4"));
    sandbox.write("asked.pgn", caro_kann("q", "3. exd5 cxd5"));
    sandbox.json("enroll known.pgn --model run --out gallery");
    let line = json!({"black": true, "moves": "1.e4 c6 2.d4 d5", "games": 1, "enrolled_games": 2});
    assert_eq!(best_match(&sandbox)["why"]["lines"], json!([line]));
    assert_contains(
        &sandbox.stdout("similar asked.pgn --gallery gallery"),
        "as Black, 1.e4 c6 2.d4 d5 (1 game, and 2 of alder's)",
    );
}
