//! The main job, and the commands that use its model.

use std::fs;

use serde_json::json;

use crate::support::{Sandbox, TINY, game};

#[test]
fn the_main_job_learns_simulated_players_far_above_chance() {
    let sandbox = Sandbox::new();
    let (words, _) = sandbox.text("run");
    assert!(words.contains("players are simulated") && words.contains("chessprint run lichess:"), "{words}");
    assert!(String::from_utf8(sandbox.read("chessprint-demo/run/report.html")).unwrap().contains("held out"));

    // Chance is 0.5%.
    let figures = sandbox.json("evaluate chessprint-demo");
    let unseen = figures.iter().find(|row| row["group"] == "unseen" && row["query_games"] == 20).unwrap();
    assert_eq!((&unseen["players"], &unseen["candidates"]), (&json!(40), &json!(200)));
    assert!(unseen["p_at_1"].as_f64().unwrap() > 0.6, "{unseen}");

    // A gallery of two months knows the players of the third, and needs nothing but itself.
    let month = |month| format!("chessprint-demo/simulated/simulated_2022-0{month}.pgn.zst");
    sandbox.json(&format!("enroll {} {} --model chessprint-demo --out gallery", month(1), month(2)));
    fs::remove_dir_all(sandbox.path("chessprint-demo/run")).unwrap();
    let answers = sandbox.json(&format!("identify {} --gallery gallery", month(3)));
    assert_eq!(answers.len(), 200);
    assert!(answers.iter().filter(|row| row["matches"][0]["player"] == row["player"]).count() > 160);
}

#[test]
fn enrolment_drops_duplicates_and_can_hide_the_opening() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&format!("train style --data data --out run --steps 20 {TINY}"));
    let alder = game(&[("White", "Alder"), ("Black", "?")], "1. Nf3 Nf6 2. Nc3 Nc6 3. e4 e5 4. d4 d5 5. Bg5");
    sandbox.write(
        "known.pgn",
        alder.repeat(2)
            + &game(&[("White", "birch"), ("Black", "cedar")], "1. d4 d5 2. c4 e6 3. a3 a6 4. h3"),
    );
    sandbox.write(
        "asked.pgn",
        game(&[("White", "q"), ("Black", "other")], "1. e4 e5 2. Nc3 Nc6 3. Nf3 Nf6 4. d4 d5 5. Bg5"),
    );
    let best = |flags: &str| {
        let enrolled = sandbox.json(&format!("enroll known.pgn --model run --out gallery {flags}")).remove(0);
        assert_eq!(enrolled["skipped"], json!({"duplicate": 1}));
        let [answer] = &sandbox.json("identify asked.pgn --gallery gallery --player Q")[..] else { panic!() };
        (enrolled["players_enrolled"].clone(), answer["matches"][0].clone())
    };
    let (everyone, with_opening) = best("");
    assert!(everyone == 3 && with_opening["score"].as_f64().unwrap() < 0.99);
    // The two games have transposed by then, and only Alder has a fifth move.
    let (one, without) = best("--skip-moves 4");
    assert!(one == 1 && without["player"] == "Alder" && without["score"].as_f64().unwrap() > 0.9999);
    sandbox.fails("identify asked.pgn --gallery gallery --player nobody", 1, &["\"nobody\""]);
}
