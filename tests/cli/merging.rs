//! `enroll --merge`: a gallery that is kept up is the one that a fresh enrolment makes.

use std::{thread::sleep, time::Instant};

use serde_json::Value;

use crate::support::{Sandbox, USAGE_ERROR, assert_agree, assert_contains, game, game_between, text};

const OPENINGS: [&str; 3] = ["1. e4 e5 2. Nf3 Nc6", "1. d4 d5 2. c4 e6", "1. c4 e5 2. Nc3 Nf6"];

fn months(sandbox: &Sandbox) -> Vec<String> {
    let dumps = sandbox.list("dumps").into_iter().filter(|name| name.ends_with(".zst"));
    dumps.map(|name| format!("dumps/{name}")).collect()
}

#[track_caller]
fn assert_same_gallery(sandbox: &Sandbox, games: &str) {
    assert_eq!(sandbox.json("players merged"), sandbox.json("players afresh"));
    let answers = |gallery: &str| sandbox.json(&format!("identify {games} --top 2 --gallery {gallery}"));
    assert_agree(&answers("afresh"), &answers("merged"));
}

#[test]
fn months_merged_in_any_order_and_twice_are_as_if_enrolled_together() {
    let sandbox = Sandbox::with_model();
    let months = months(&sandbox);
    for flags in ["", "--latest 7", "--min-games 16", "--latest 5 --min-games 16 --skip-moves 15"] {
        sandbox.json(&format!("enroll dumps --model run --out afresh {flags}"));
        sandbox.json(&format!("enroll {} --model run --replace --out merged {flags}", months[1]));
        for month in [&months[2], &months[0]] {
            sandbox.json(&format!("enroll {month} --merge --out merged"));
        }
        let files = sandbox.list("merged");
        assert_eq!(sandbox.first_row("enroll dumps --merge --out merged")["players_enrolled"], 0, "{flags}");
        assert_eq!(sandbox.list("merged"), files);
        assert_same_gallery(&sandbox, &months[2]);
    }
}

#[test]
fn the_repertoires_are_those_of_a_fresh_enrolment() {
    let sandbox = Sandbox::with_model();
    let months = months(&sandbox);
    sandbox.json("train moves --data data --style run --out moves --steps 2");
    sandbox.json("enroll dumps --model run --out afresh");
    sandbox.json(&format!("enroll {} --model run --out merged", months[2]));
    sandbox.json(&format!("enroll {} {} --merge --out merged", months[0], months[1]));
    let player = text(&sandbox.first_row("players merged")["player"]);
    let first_move = |gallery: &str| {
        sandbox
            .json(&format!("predict moves --moves= --top 2 --model moves --as {player} --gallery {gallery}"))
    };
    assert_agree(&first_move("afresh"), &first_move("merged"));
}

#[test]
fn games_without_dates_count_once_though_only_the_latest_are_kept() {
    let sandbox = Sandbox::with_model();
    for (index, opening) in OPENINGS.iter().enumerate() {
        sandbox
            .write(&format!("{index}.pgn"), game(&[("White", ["alder", "ALDER", "Alder"][index])], opening));
    }
    sandbox.json("enroll 0.pgn 1.pgn 2.pgn --latest 2 --model run --out afresh");
    sandbox.json("enroll 0.pgn --latest 2 --model run --out merged");
    for file in ["1.pgn", "2.pgn", "0.pgn", "1.pgn"] {
        sandbox.json(&format!("enroll {file} --merge --out merged"));
    }
    assert_same_gallery(&sandbox, "1.pgn");
}

#[test]
fn what_would_spoil_a_merged_gallery_is_refused_and_what_does_nothing_is_named() {
    let sandbox = Sandbox::with_model();
    sandbox.write("first.pgn", game_between("alder", "birch", OPENINGS[0]));
    sandbox.write("second.pgn", game_between("alder", "cedar", OPENINGS[1]));
    sandbox.write("list", "birch\n");
    sandbox.write("key", "a secret that is long enough");
    let first = "enroll first.pgn --model run --out gallery";
    sandbox.json(first);
    let merge = "enroll second.pgn --merge --out gallery";
    sandbox.fails(&format!("{merge} --latest 3"), USAGE_ERROR, &["another --latest"]);
    sandbox.json("enroll first.pgn second.pgn --min-games 2 --model run --out strict");
    sandbox.fails(
        "enroll second.pgn --merge --min-games 1 --out strict",
        USAGE_ERROR,
        &["another --latest or --min-games"],
    );
    sandbox.fails(&format!("{merge} --skip-moves 1"), USAGE_ERROR, &["--skip-moves"]);
    sandbox.fails(&format!("{merge} --pseudonymise key"), USAGE_ERROR, &["has names"]);

    let summary = sandbox.first_row(merge);
    for (key, count) in [("enrolled", 2), ("known", 1), ("updated", 1), ("in_gallery", 3)] {
        assert_eq!(summary[format!("players_{key}")], count, "{key}");
    }
    sandbox.fails(first, USAGE_ERROR, &["have been merged", "--replace"]);
    for flag in ["--add", "--merge"] {
        let warnings = sandbox.stderr(&format!("enroll second.pgn {flag} --exclude list --out gallery"));
        assert_contains(&warnings, "--exclude removes nobody");
    }
}

/// Who is in `gallery`, and what it answers.
fn state(sandbox: &Sandbox) -> [Vec<Value>; 2] {
    [sandbox.json("players gallery"), sandbox.json("identify dumps --max-games 5 --gallery gallery")]
}

#[test]
fn a_kill_leaves_the_old_gallery_or_the_new_and_the_same_command_finishes() {
    const KILLS: u32 = 16;
    let sandbox = Sandbox::with_model();
    let months = months(&sandbox);
    sandbox.json(&format!("enroll {} --model run --out original", months[0]));
    let player = text(&sandbox.first_row("players original")["player"]);
    for change in
        [format!("enroll {} --merge --out gallery", months[1]), format!("forget {player} --gallery gallery")]
    {
        sandbox.copy_folder("original", "gallery");
        let old = state(&sandbox);
        let began = Instant::now();
        sandbox.json(&change);
        let duration = began.elapsed();
        let new = state(&sandbox);
        let new_file_count = sandbox.list("gallery").len();
        assert_ne!(old, new);

        for kill in 1..=KILLS {
            sandbox.copy_folder("original", "gallery");
            let process = sandbox.spawn(&change);
            sleep(duration * kill / KILLS);
            process.kill();
            assert!([&old, &new].contains(&&state(&sandbox)), "{change}");
            sandbox.json(&change);
            assert_eq!(state(&sandbox), new, "{change}");
            assert_eq!(sandbox.list("gallery").len(), new_file_count, "{change}");
        }
    }
}
