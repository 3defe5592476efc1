//! Making, growing, asking and exporting galleries.

use std::{collections::BTreeMap, fs};

use serde_json::json;

use crate::support::{Sandbox, TINY, game, number, text};

const LONG: &str = "1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 4. Ba4 Nf6 5. O-O Be7";

fn files(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, Vec<u8>> {
    sandbox
        .list(folder)
        .into_iter()
        .map(|name| (name.clone(), sandbox.read(&format!("{folder}/{name}"))))
        .collect()
}

#[test]
fn sources_a_dataset_and_parts_give_the_same_gallery() {
    let sandbox = Sandbox::with_model();
    // Enough players for three files of vectors.
    let games = (0..2100)
        .map(|number| game(&[("White", &format!("w{number}")), ("Black", &format!("b{number}"))], LONG));
    sandbox.write("many.pgn", games.collect::<String>());
    sandbox.json("ingest many.pgn dumps --select all --out many");
    assert_eq!(sandbox.json("enroll many.pgn dumps --model run --out whole")[0]["players_enrolled"], 4220);

    let command = "enroll --data many --model run --out parts";
    assert_eq!(sandbox.json(&format!("{command} --part 0/2"))[0]["files"], 2);
    sandbox.fails("identify dumps --gallery parts", 1, &["no gallery.json"]);
    // One of the two is damaged and made again. The other is kept as it is.
    let [_, damaged, kept] =
        &sandbox.list("parts").iter().map(|name| format!("parts/{name}")).collect::<Vec<_>>()[..]
    else {
        panic!()
    };
    sandbox.write(damaged, "cut off");
    let written = || fs::metadata(sandbox.path(kept)).unwrap().modified().unwrap();
    let before = written();
    sandbox.json(command);
    assert!(written() == before && files(&sandbox, "parts") == files(&sandbox, "whole"));

    sandbox.write(damaged, "cut off");
    sandbox.fails("identify dumps --gallery parts", 1, &[damaged, "damaged"]);
}

#[test]
fn players_are_added_and_replaced_and_a_failure_changes_nothing() {
    let sandbox = Sandbox::with_model();
    sandbox.write("first.pgn", game(&[("White", "Alder"), ("Black", "birch")], LONG));
    sandbox.write("second.pgn", game(&[("White", "ALDER"), ("Black", "cedar")], "1. d4 d5 2. c4 e6"));
    sandbox.json("enroll first.pgn --model run --out gallery");
    let before = files(&sandbox, "gallery");
    sandbox.json(&format!("train style --data data --out other --steps 1 {TINY}"));
    sandbox.fails("enroll second.pgn --add --model other --out gallery", 2, &["another --model"]);
    sandbox.fails("enroll second.pgn --add --skip-moves 1 --out gallery", 2, &["--skip-moves"]);
    sandbox.fails("enroll second.pgn --add --min-games 2 --out gallery", 1, &["lower --min-games"]);
    sandbox.write("empty.pgn", "");
    sandbox.fails("enroll empty.pgn --model run --out gallery", 1, &["empty.pgn"]);
    sandbox.fails("enroll first.pgn --model run --min-games 2 --out new", 1, &["lower --min-games"]);
    assert!(files(&sandbox, "gallery") == before && !sandbox.path("new").exists());

    let add = |flags: &str| {
        let added = sandbox.json(&format!("enroll second.pgn --add --out gallery {flags}")).remove(0);
        ["players_enrolled", "players_known", "players_in_gallery"].map(|key| number(&added[key]))
    };
    assert_eq!([add("--player alder"), add("")], [[0.0, 1.0, 2.0], [1.0, 1.0, 3.0]]);
    assert_eq!(sandbox.json("identify first.pgn --gallery gallery")[0]["enrolled_games"], 1);
    // What a user has put there stays, and what a stopped part has left goes.
    sandbox.json("export gallery --out gallery/players-2026.12.arrow");
    sandbox.json("ingest first.pgn --select all --out gallery/games-7");
    assert_eq!(add("--replace"), [2.0, 2.0, 3.0]);
    assert!(
        sandbox.path("gallery/players-2026.12.arrow").exists() && !sandbox.path("gallery/games-7").exists()
    );
    assert_eq!(sandbox.json("identify first.pgn --gallery gallery")[0]["enrolled_games"], 0);
    let answers = sandbox.json("identify first.pgn second.pgn --gallery gallery");
    let found: Vec<_> = answers
        .iter()
        .map(|row| (text(&row["matches"][0]["player"]), number(&row["enrolled_games"])))
        .collect();
    assert_eq!(found[1..], [("birch".into(), 1.0), ("cedar".into(), 1.0)]);
    assert_eq!((&answers[0]["games"], &answers[0]["enrolled_games"]), (&json!(2), &json!(1)));
}

#[test]
fn enrolled_games_are_noticed_under_any_name_and_typing_errors_get_advice() {
    let sandbox = Sandbox::with_model();
    sandbox.write("known.pgn", game(&[("White", "Alder"), ("Black", "birch")], LONG));
    sandbox.write("asked.pgn", game(&[("White", "someone"), ("Black", "?")], LONG));
    sandbox.json("enroll known.pgn --model run --out gallery");
    assert!(
        sandbox
            .text("identify asked.pgn --gallery gallery")
            .1
            .contains("the scores of 1 player are too good")
    );
    assert!(sandbox.text("verify asked.pgn known.pgn --other alder --model run").1.contains("share 1 game"));

    sandbox.fails("identify known.pgn --gallery gallery --player Adler", 1, &["did you mean \"Alder\"?"]);
    sandbox.fails("similar --gallery gallery --player brich", 1, &["did you mean \"birch\"?"]);
    sandbox.fails("verify asked.pgn known.pgn --model run", 2, &["known.pgn", "--other"]);
}

#[test]
fn similar_players_are_the_same_from_the_gallery_as_from_the_games() {
    let sandbox = Sandbox::with_model();
    sandbox.json("enroll --data data --model run --out gallery");
    let player = text(&sandbox.json("players data")[0]["player"]);
    let names = |sources: &str| -> Vec<_> {
        let row =
            sandbox.json(&format!("similar {sources} --gallery gallery --player {player} --top 3")).remove(0);
        row["matches"].as_array().unwrap().iter().map(|found| text(&found["player"])).collect()
    };
    assert!(names("").len() == 3 && !names("").contains(&player));
    assert_eq!(names(""), names("dumps"));
}

#[test]
fn exported_names_stay_text_and_vectors_have_unit_length() {
    let sandbox = Sandbox::with_model();
    sandbox.write("known.pgn", game(&[("White", "=SUM(A1;A2)"), ("Black", "Érable, Zoë")], LONG));
    sandbox.json("enroll known.pgn --model run --out gallery");
    assert_eq!(sandbox.json("export gallery --out players.csv")[0]["players"], 2);
    let csv = String::from_utf8(sandbox.read("players.csv")).unwrap();
    let [head, formula, comma] = csv.lines().collect::<Vec<_>>()[..] else { panic!("{csv}") };
    assert!(
        head.starts_with("\u{feff}\"player\",\"games\",\"v0\",")
            && formula.starts_with("\"'=SUM(A1;A2)\",1,")
    );
    let values = comma.strip_prefix("\"Érable, Zoë\",1,").unwrap().split(',');
    assert_eq!(values.clone().count(), head.split(',').count() - 2);
    assert!((values.map(|value| value.parse::<f32>().unwrap().powi(2)).sum::<f32>() - 1.0).abs() < 1e-2);

    sandbox.json("export gallery --out players.arrow");
    let bytes = sandbox.read("players.arrow");
    let checksum = chessprint_store::file::checksum(&bytes);
    let batch = chessprint_dataset::ipc::decode(bytes.into(), &checksum).unwrap();
    assert_eq!((batch.num_rows(), batch.num_columns()), (2, 3));
    sandbox.fails("export gallery --out players.xlsx", 2, &[".arrow or .csv"]);
}

#[test]
fn the_latest_games_are_the_latest_with_a_move_to_see() {
    let sandbox = Sandbox::with_model();
    let games =
        [("2022.01.01", LONG), ("2022.01.02", LONG), ("2022.01.03", LONG), ("2022.01.04", "1. d4 d5")];
    sandbox.write(
        "known.pgn",
        games.map(|(date, moves)| game(&[("White", "alder"), ("Date", date)], moves)).concat(),
    );
    sandbox.json("enroll known.pgn --model run --out gallery --skip-moves 2 --min-games 3 --latest 2");
    assert_eq!(sandbox.json("similar --gallery gallery --player alder")[0]["games"], 2);
}

#[test]
fn repeating_the_main_job_keeps_players_who_were_added() {
    let sandbox = Sandbox::with_dataset();
    let job = format!("run dumps --out project --steps 2 --set evaluate.conditions=[] {TINY}");
    sandbox.json(&job);
    sandbox.write("new.pgn", game(&[("White", "alder")], LONG));
    sandbox.json("enroll new.pgn --add --out project");
    sandbox.json(&job);
    assert_eq!(sandbox.json("export project --out all.csv")[0]["players"], 21);
}
