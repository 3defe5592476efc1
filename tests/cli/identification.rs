//! The main job, and the commands that use its model.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, game, lines, number, text};

#[test]
fn the_main_job_learns_simulated_players_far_above_chance() {
    let sandbox = Sandbox::new();
    let (words, _) = sandbox.text("run");
    assert!(words.contains("players are simulated") && words.contains("chessprint run lichess:"), "{words}");
    assert!(String::from_utf8(sandbox.read("chessprint-demo/run/report.html")).unwrap().contains("held out"));

    // Chance is 0.5%.
    let report: Value = serde_json::from_slice(&sandbox.read("chessprint-demo/run/report.json")).unwrap();
    let unseen = &report["everyone"][0];
    assert_eq!(
        [&unseen["group"], &unseen["players"], &unseen["candidates"]],
        [&json!("unseen"), &json!(40), &json!(200)]
    );
    let under = |condition: &str| {
        let rows = report["conditions"].as_array().unwrap();
        number(
            &rows.iter().find(|row| row["condition"] == condition && row["group"] == "all").unwrap()["p_at_1"],
        )
    };
    assert!(number(&unseen["p_at_1"]) > 0.8 && under("unchanged") > 0.8, "{unseen}");
    // The simulated players differ on the board, after the opening and on the clock, and each alone says less.
    for condition in ["board_only", "opening_hidden", "clock_only"] {
        assert!((0.05..under("unchanged")).contains(&under(condition)), "{condition}: {}", under(condition));
    }

    // A gallery of two months knows the players of the third, and needs nothing but itself.
    let month = |month| format!("chessprint-demo/simulated/simulated_2022-0{month}.pgn.zst");
    let names: Vec<_> =
        sandbox.json("players chessprint-demo").iter().map(|row| text(&row["player"])).collect();
    let strangers: Vec<_> = names.iter().step_by(2).cloned().collect();
    sandbox.write("strangers", strangers.join("\n"));
    sandbox.json(&format!(
        "enroll {} {} --model chessprint-demo --out gallery --exclude strangers",
        month(1),
        month(2)
    ));
    fs::remove_dir_all(sandbox.path("chessprint-demo/run")).unwrap();
    let (answers, warnings) =
        sandbox.text(&format!("identify {} --gallery gallery --top 100 --json", month(3)));
    let (absent, enrolled): (Vec<_>, Vec<_>) =
        lines(&answers).into_iter().partition(|row| strangers.contains(&text(&row["player"])));
    assert_eq!((absent.len(), enrolled.len(), warnings.contains("too good")), (100, 100, false));
    assert!(enrolled.iter().filter(|row| row["likeliest"] == row["player"]).count() > 80);
    assert!(absent.iter().filter(|row| row["likeliest"].is_null()).count() > 80);
    for row in absent.iter().chain(&enrolled) {
        let matches = row["matches"].as_array().unwrap();
        let all = matches.iter().map(|found| number(&found["probability"])).sum::<f64>();
        assert!((all + number(&row["nobody_probability"]) - 1.0).abs() < 1e-6);
        assert!(matches.is_sorted_by(|a, b| number(&a["score"]) >= number(&b["score"])));
    }

    let same = |other: &str| {
        let words = format!(
            "verify {} {} --gallery gallery --player {} --other {other}",
            month(1),
            month(3),
            names[0]
        );
        number(&sandbox.json(&words)[0]["probability"])
    };
    assert!(same(&names[0]) > 0.9 && same(&names[1]) < 0.1);
}

#[test]
fn enrolment_drops_duplicates_and_can_hide_the_opening() {
    let sandbox = Sandbox::with_model();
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
