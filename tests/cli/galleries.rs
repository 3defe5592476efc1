//! Creating, extending, querying and exporting galleries.

use std::{collections::BTreeMap, fs};

use serde_json::Value;

use crate::support::{
    FAILURE, Sandbox, TINY, USAGE_ERROR, array, assert_close, assert_contains, game, game_between, text,
};

const RUY_LOPEZ: &str = "1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 4. Ba4 Nf6 5. O-O Be7";

/// The content of each file in a folder, by name.
fn files(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, Vec<u8>> {
    sandbox
        .list(folder)
        .into_iter()
        .map(|name| (name.clone(), sandbox.read(&format!("{folder}/{name}"))))
        .collect()
}

/// A gallery's files, without the hash of the command that made it.
fn contents(sandbox: &Sandbox, gallery: &str) -> BTreeMap<String, Vec<u8>> {
    let mut files = files(sandbox, gallery);
    let mut manifest: serde_json::Value = serde_json::from_slice(&files["gallery.json"]).unwrap();
    manifest["made_by"].take();
    manifest["json_checksum"].take();
    files.insert("gallery.json".into(), manifest.to_string().into());
    files
}

#[test]
fn sources_a_dataset_and_parts_give_the_same_gallery() {
    let sandbox = Sandbox::with_model();
    // Enough players for three files of vectors.
    let games = (0..2100).map(|index| game_between(&format!("w{index}"), &format!("b{index}"), RUY_LOPEZ));
    sandbox.write("many.pgn", games.collect::<String>());
    sandbox.json("ingest many.pgn dumps --select all --out many");
    assert_eq!(sandbox.first_row("enroll many.pgn dumps --model run --out whole")["players_enrolled"], 4220);

    let enroll = "enroll --data many --model run --out parts";
    assert_eq!(sandbox.first_row(&format!("{enroll} --part 0/2"))["files"], 2);
    sandbox.fails("identify dumps --gallery parts", FAILURE, &["no gallery.json"]);

    // Of the part's two files, the damaged one is written again and the other is left as it is.
    let names = sandbox.list("parts");
    let [_, damaged, intact, _, _] = &names[..] else { panic!("{names:?}") };
    let damaged = format!("parts/{damaged}");
    let intact = sandbox.path("parts").join(intact);
    sandbox.write(&damaged, "cut off");
    let modified = fs::metadata(&intact).unwrap().modified().unwrap();
    sandbox.json(enroll);
    assert_eq!(fs::metadata(&intact).unwrap().modified().unwrap(), modified);
    assert!(contents(&sandbox, "parts") == contents(&sandbox, "whole"));

    sandbox.write(&damaged, "cut off");
    sandbox.fails("identify dumps --gallery parts", FAILURE, &[&damaged, "damaged"]);
}

#[test]
fn players_are_added_and_replaced_and_a_failure_changes_nothing() {
    let sandbox = Sandbox::with_model();
    sandbox.write("first.pgn", game_between("Alder", "birch", RUY_LOPEZ));
    sandbox.write("second.pgn", game_between("ALDER", "cedar", "1. d4 d5 2. c4 e6"));
    sandbox.json("enroll first.pgn --model run --out gallery");
    assert_failed_enrolments_change_nothing(&sandbox);
    assert_adding_keeps_known_players(&sandbox);
    assert_replacing_overwrites_known_players(&sandbox);
}

fn assert_failed_enrolments_change_nothing(sandbox: &Sandbox) {
    let before = files(sandbox, "gallery");
    sandbox.json(&format!("train style --data data --out other --steps 1 {TINY}"));
    sandbox.fails("enroll second.pgn --add --model other --out gallery", USAGE_ERROR, &["another --model"]);
    sandbox.fails("enroll second.pgn --add --skip-moves 1 --out gallery", USAGE_ERROR, &["--skip-moves"]);
    sandbox.fails("enroll second.pgn --add --min-games 2 --out gallery", FAILURE, &["lower --min-games"]);
    sandbox.write("empty.pgn", "");
    sandbox.fails("enroll empty.pgn --model run --out gallery", FAILURE, &["empty.pgn"]);
    sandbox.fails("enroll first.pgn --model run --min-games 2 --out new", FAILURE, &["lower --min-games"]);
    assert!(files(sandbox, "gallery") == before);
    assert!(!sandbox.path("new").exists());
}

/// The numbers of players that `enroll` reports.
#[derive(Debug, PartialEq)]
struct PlayerCounts {
    enrolled: u64,
    known: u64,
    in_gallery: u64,
}

fn add_second_game(sandbox: &Sandbox, flags: &str) -> PlayerCounts {
    let row = sandbox.first_row(&format!("enroll second.pgn --add --out gallery {flags}"));
    PlayerCounts {
        enrolled: row["players_enrolled"].as_u64().unwrap(),
        known: row["players_known"].as_u64().unwrap(),
        in_gallery: row["players_in_gallery"].as_u64().unwrap(),
    }
}

fn assert_adding_keeps_known_players(sandbox: &Sandbox) {
    let only_alder = add_second_game(sandbox, "--player alder");
    assert_eq!(only_alder, PlayerCounts { enrolled: 0, known: 1, in_gallery: 2 });
    let both = add_second_game(sandbox, "");
    assert_eq!(both, PlayerCounts { enrolled: 1, known: 1, in_gallery: 3 });
    assert_eq!(sandbox.first_row("identify first.pgn --gallery gallery")["enrolled_games"], 1);
}

fn assert_replacing_overwrites_known_players(sandbox: &Sandbox) {
    // A user's own file in the gallery stays, and what an interrupted part left there is removed.
    sandbox.json("export gallery --out gallery/players-2026.12.arrow");
    sandbox.json("ingest first.pgn --select all --out gallery/games-7");
    assert_eq!(add_second_game(sandbox, "--replace"), PlayerCounts { enrolled: 2, known: 2, in_gallery: 3 });
    assert!(sandbox.path("gallery/players-2026.12.arrow").exists());
    assert!(!sandbox.path("gallery/games-7").exists());

    assert_eq!(sandbox.first_row("identify first.pgn --gallery gallery")["enrolled_games"], 0);
    let answers = sandbox.json("identify first.pgn second.pgn --gallery gallery");
    let [alder, birch, cedar] = &answers[..] else { panic!("{answers:?}") };
    assert_eq!(alder["games"], 2);
    assert_eq!(birch["matches"][0]["player"], "birch");
    assert_eq!(cedar["matches"][0]["player"], "cedar");
    for answer in &answers {
        assert_eq!(answer["enrolled_games"], 1, "{answer}");
    }
}

#[test]
fn enrolled_games_are_noticed_under_any_name_and_typing_errors_get_advice() {
    let sandbox = Sandbox::with_model();
    sandbox.write("known.pgn", game_between("Alder", "birch", RUY_LOPEZ));
    sandbox.write("asked.pgn", game_between("someone", "?", RUY_LOPEZ));
    sandbox.json("enroll known.pgn --model run --out gallery");
    let warnings = sandbox.stderr("identify asked.pgn --gallery gallery");
    assert_contains(&warnings, "the scores of 1 player are too good");
    let under_two_names = sandbox.json("identify known.pgn asked.pgn --gallery gallery");
    assert_eq!(under_two_names.len(), 3);
    for answer in &under_two_names {
        assert_eq!(answer["enrolled_games"], 1, "{answer}");
    }
    let warnings = sandbox.stderr("verify asked.pgn known.pgn --other alder --model run");
    assert_contains(&warnings, "share 1 game");

    sandbox.fails(
        "identify known.pgn --gallery gallery --player Adler",
        FAILURE,
        &["did you mean \"Alder\"?"],
    );
    sandbox.fails("similar --gallery gallery --player brich", FAILURE, &["did you mean \"birch\"?"]);
    sandbox.fails("verify asked.pgn known.pgn --model run", USAGE_ERROR, &["known.pgn", "--other"]);
}

fn matched_players(row: &Value) -> Vec<String> {
    array(&row["matches"]).iter().map(|candidate| text(&candidate["player"])).collect()
}

#[test]
fn similar_players_are_the_same_from_the_gallery_as_from_the_games() {
    let sandbox = Sandbox::with_model();
    sandbox.json("enroll --data data --model run --out gallery");
    let player = text(&sandbox.first_row("players data")["player"]);
    let flags = format!("--gallery gallery --player {player} --top 3");
    let from_gallery = matched_players(&sandbox.first_row(&format!("similar {flags}")));
    let from_games = matched_players(&sandbox.first_row(&format!("similar dumps {flags}")));
    assert_eq!(from_gallery.len(), 3);
    assert!(!from_gallery.contains(&player));
    assert_eq!(from_gallery, from_games);
}

#[test]
fn exported_names_stay_text_and_vectors_have_unit_length() {
    let sandbox = Sandbox::with_model();
    sandbox.write("known.pgn", game_between("=SUM(A1;A2)", "Érable, Zoë", RUY_LOPEZ));
    sandbox.json("enroll known.pgn --model run --out gallery");
    assert_exports_csv(&sandbox);
    assert_exports_arrow(&sandbox);
    sandbox.fails("export gallery --out players.xlsx", USAGE_ERROR, &[".arrow or .csv"]);
}

fn assert_exports_csv(sandbox: &Sandbox) {
    assert_eq!(sandbox.first_row("export gallery --out players.csv")["players"], 2);
    let csv = sandbox.read_text("players.csv");
    let [header, with_formula, with_comma] = csv.lines().collect::<Vec<_>>()[..] else { panic!("{csv}") };
    assert!(header.starts_with("\u{feff}\"player\",\"games\",\"v0\","), "{header}");
    assert!(with_formula.starts_with("\"'=SUM(A1;A2)\",1,"), "{with_formula}");

    let values = with_comma.strip_prefix("\"Érable, Zoë\",1,").unwrap();
    let vector: Vec<f32> = values.split(',').map(|value| value.parse().unwrap()).collect();
    assert_eq!(vector.len(), header.split(',').count() - 2);
    let squared_length: f32 = vector.iter().map(|value| value.powi(2)).sum();
    assert_close(squared_length.into(), 1.0, 1e-2);
}

fn assert_exports_arrow(sandbox: &Sandbox) {
    sandbox.json("export gallery --out players.arrow");
    let bytes = sandbox.read("players.arrow");
    let checksum = chessprint_store::file::checksum(&bytes);
    let batch = chessprint_dataset::ipc::decode(bytes.into(), &checksum).unwrap();
    assert_eq!(batch.num_rows(), 2);
    assert_eq!(batch.num_columns(), 3);
}

#[test]
fn the_latest_games_are_the_latest_with_a_move_to_see() {
    let sandbox = Sandbox::with_model();
    let games = [
        game(&[("White", "alder"), ("Date", "2022.01.01")], RUY_LOPEZ),
        game(&[("White", "alder"), ("Date", "2022.01.02")], RUY_LOPEZ),
        game(&[("White", "alder"), ("Date", "2022.01.03")], RUY_LOPEZ),
        game(&[("White", "alder"), ("Date", "2022.01.04")], "1. d4 d5"),
    ];
    sandbox.write("known.pgn", games.concat());
    sandbox.json("enroll known.pgn --model run --out gallery --skip-moves 2 --min-games 3 --latest 2");
    assert_eq!(sandbox.first_row("similar --gallery gallery --player alder")["games"], 2);
}

#[test]
fn repeating_the_main_job_keeps_players_who_were_added() {
    let sandbox = Sandbox::with_dataset();
    let job = format!("run dumps --out project --steps 2 --set evaluate.conditions=[] {TINY}");
    sandbox.json(&job);
    sandbox.write("new.pgn", game(&[("White", "alder")], RUY_LOPEZ));
    sandbox.json("enroll new.pgn --add --out project");
    sandbox.json(&job);
    assert_eq!(sandbox.first_row("export project --out all.csv")["players"], 21);
}
