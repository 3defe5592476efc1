//! `ingest`: its saved stages, parts, filters and pseudonyms.

use std::fs;

use serde_json::{Value, json};

use crate::support::{FAILURE, Sandbox, USAGE_ERROR, assert_lacks, game, game_between};

/// The dataset's own files, without the saved stages.
fn dataset_files(sandbox: &Sandbox, data: &str) -> Vec<(String, Vec<u8>)> {
    let names = sandbox.list(data).into_iter().filter(|name| name != "stages");
    names.map(|name| (name.clone(), sandbox.read(&format!("{data}/{name}")))).collect()
}

#[test]
fn any_parts_and_threads_give_a_bit_identical_dataset() {
    let sandbox = Sandbox::with_dataset();
    for rule in ["active", "all"] {
        let ingest =
            |out: &str, flags: &str| format!("ingest dumps --select {rule} --out {out}-{rule} {flags}");
        sandbox.json(&ingest("whole", "--threads 1"));
        for stage in
            ["census --part 1/2", "census --part 0/2", "select", "extract --part 2/3", "extract --part 0/3"]
        {
            sandbox.json(&ingest("parts", &format!("--threads 5 --stage {stage}")));
        }
        sandbox.fails(
            &ingest("parts", "--stage merge"),
            USAGE_ERROR,
            &["simulated_2022-02.pgn.zst", "--stage extract"],
        );
        sandbox.json(&ingest("parts", "--stage extract --part 1/3"));
        sandbox.json(&ingest("parts", "--threads 5 --stage merge"));
        let from_parts = dataset_files(&sandbox, &format!("parts-{rule}"));
        assert!(from_parts == dataset_files(&sandbox, &format!("whole-{rule}")), "{rule}");
    }
    sandbox.fails("ingest dumps --out early --stage select", USAGE_ERROR, &["--stage census"]);
    sandbox.fails("ingest dumps --out early --part 0/2", USAGE_ERROR, &["--part needs"]);
}

#[test]
fn only_new_or_changed_sources_need_a_census() {
    let sandbox = Sandbox::with_dataset();
    let sources_read =
        |flags: &str| sandbox.first_row(&format!("ingest dumps --out data {flags}"))["sources_read"].clone();
    assert_eq!(sources_read("--stage census --select thesis --since 2022-02-03 --speed rapid"), 0);
    assert_eq!(sources_read("--stage extract"), 0);
    for moves in ["1. e4", "1. e4 e5"] {
        sandbox.write("dumps/new.pgn", game(&[("White", "alder")], moves));
        assert_eq!(sources_read("--stage census"), 1);
    }
}

#[test]
fn an_ingest_that_failed_midway_keeps_its_finished_sources_and_the_old_dataset() {
    let sandbox = Sandbox::with_dataset();
    let before = dataset_files(&sandbox, "data");
    let name = "dumps/simulated_2022-03.pgn.zst";
    let whole = sandbox.read(name);
    sandbox.write(name, &whole[..whole.len() - 1]);
    for data in ["data", "resumed"] {
        sandbox.fails(&format!("ingest dumps --out {data}"), FAILURE, &[name, "byte", "--allow-partial"]);
    }
    assert!(dataset_files(&sandbox, "data") == before);
    sandbox.write(name, whole);
    assert_eq!(sandbox.first_row("ingest dumps --out resumed --stage census")["sources_read"], 1);
    sandbox.json("ingest dumps --out resumed");
    assert!(dataset_files(&sandbox, "resumed") == before);
}

/// Five games for each of two players, which differ in date and speed.
fn games_to_filter() -> String {
    let mut games = String::new();
    for (name, rating) in [("Alder, A", "1200"), ("Zoë", "1800")] {
        for (date, control) in [
            ("2022.02.28", "180"),
            ("2022.03.01", "180"),
            ("2022.03.15", "180"),
            ("2022.03.31", "900"),
            ("?", "900"),
        ] {
            games += &game(
                &[("White", name), ("WhiteElo", rating), ("Date", date), ("TimeControl", control)],
                "1. e4",
            );
        }
    }
    games
}

#[test]
fn filters_pick_games_and_players() {
    let sandbox = Sandbox::new();
    sandbox.write("a.pgn", games_to_filter());
    sandbox.write("quoted.txt", "\u{feff}\"ALDER, A\"\r\n\r\n");
    sandbox.write("windows.txt", b"zo\xeb\r\n");
    for (flags, alder_games, zoe_games) in [
        ("", 5, 5),
        ("--speed rapid,classical", 2, 2),
        ("--since 2022-03-02", 2, 2),
        ("--since 2022 --until 2022-03-01", 2, 2),
        ("--since 2022-03 --until 2022-03", 3, 3),
        ("--rating-above 1500", 0, 5),
        ("--rating-below 1500", 5, 0),
        ("--player ZOË", 0, 5),
        ("--exclude quoted.txt", 0, 5),
        ("--exclude windows.txt", 5, 0),
        ("--max-games 7", 5, 2),
    ] {
        let mut expected = Vec::new();
        for (player, games) in [("Alder, A", alder_games), ("Zoë", zoe_games)] {
            if games > 0 {
                expected.push(json!({"player": player, "games": games}));
            }
        }
        // With a census, and without.
        for rule in ["--min-games 2", "--select all"] {
            sandbox.json(&format!("ingest a.pgn --out data {rule} {flags}"));
            assert_eq!(sandbox.json("players data"), expected, "{rule} {flags}");
        }
    }
}

/// Ingests one player's games under the pseudonym that `key` gives, and lists the dataset's players.
fn pseudonymised_players(sandbox: &Sandbox, key: &str, out: &str) -> Vec<Value> {
    sandbox.json(&format!("ingest a.pgn --min-games 2 --player hornbeam --pseudonymise {key} --out {out}"));
    sandbox.json(&format!("players {out}"))
}

/// Asserts that no file directly in `folder` contains any of the lower-case `words`, in any case.
fn assert_no_file_contains(sandbox: &Sandbox, folder: &str, words: &[&str]) {
    for name in sandbox.list(folder) {
        // A subfolder cannot be read.
        let Ok(bytes) = fs::read(sandbox.path(folder).join(name)) else { continue };
        let content = String::from_utf8_lossy(&bytes).to_lowercase();
        for word in words {
            assert_lacks(&content, word);
        }
    }
}

#[test]
fn pseudonyms_follow_the_key_and_leave_no_name_on_disk() {
    let sandbox = Sandbox::new();
    let games =
        [game_between("Hornbeam", "sycamore", "1. e4"), game_between("HORNBEAM", "sycamore", "1. d4")];
    sandbox.write("a.pgn", games.concat());
    sandbox.write("one.key", "the first secret of the test\n");
    sandbox.write("two.key", "the second secret of the test\n");
    sandbox.write("short.key", "secret");
    // Real names from an earlier ingest must go too.
    sandbox.json("ingest a.pgn --min-games 2 --out data");

    let players = pseudonymised_players(&sandbox, "one.key", "data");
    assert_eq!(players.len(), 1);
    assert_eq!(players[0]["games"], 2);
    assert_eq!(players, pseudonymised_players(&sandbox, "one.key", "again"));
    assert_ne!(players, pseudonymised_players(&sandbox, "two.key", "other"));

    assert_eq!(sandbox.list("data/stages").len(), sandbox.list("again/stages").len());
    for folder in ["data", "data/stages"] {
        assert_no_file_contains(&sandbox, folder, &["hornbeam", "sycamore", "secret"]);
    }
    sandbox.fails(
        "ingest a.pgn --pseudonymise short.key --out weak",
        USAGE_ERROR,
        &["short.key", "too short"],
    );
}

#[test]
fn a_part_with_nothing_to_do_leaves_the_folder_to_the_others() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json("ingest dumps --out shared --stage census --part 3/4");
    assert_eq!(sandbox.list("shared"), [".chessprint-data"]);
}

#[test]
fn a_list_of_game_counts_that_appears_later_is_still_checked() {
    let sandbox = Sandbox::with_dataset();
    sandbox.write("dumps/counts.txt", "simulated_2022-01.pgn.zst 1\n");
    sandbox.fails("ingest dumps --out data", FAILURE, &["counts.txt lists 1"]);
}

/// One game on each of a month's first `days` days.
fn daily_games(month: u32, days: u32) -> String {
    (1..=days)
        .map(|day| game(&[("White", "alder"), ("Date", &format!("2022.{month}.{day}"))], "1. e4"))
        .collect()
}

#[test]
fn stopping_early_never_loses_games_silently() {
    let sandbox = Sandbox::new();
    // The duplicates make January look like enough games to stop at.
    sandbox.write("a.pgn", daily_games(1, 15).repeat(3) + &daily_games(2, 20));
    let ingest = "ingest a.pgn --out data --set select.max_games=20";
    sandbox.fails(ingest, FAILURE, &["select.stop_early=false"]);
    assert_eq!(sandbox.first_row(&format!("{ingest} --set select.stop_early=false"))["games_kept"], 20);
}
