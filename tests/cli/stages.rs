//! Saved stages, parts, filters and pseudonyms.

use std::fs;

use serde_json::json;

use crate::support::{Sandbox, game};

/// The dataset's own files, without the saved stages.
fn contents(sandbox: &Sandbox, data: &str) -> Vec<(String, Vec<u8>)> {
    let names = sandbox.list(data).into_iter().filter(|name| name != "stages");
    names.map(|name| (name.clone(), sandbox.read(&format!("{data}/{name}")))).collect()
}

#[test]
fn any_parts_and_threads_give_the_same_bytes() {
    let sandbox = Sandbox::with_dataset();
    for rule in ["active", "all"] {
        let ingest =
            |out: &str, more: &str| format!("ingest dumps --select {rule} --out {out}-{rule} {more}");
        sandbox.json(&ingest("whole", "--threads 1"));
        for stage in
            ["census --part 1/2", "census --part 0/2", "select", "extract --part 2/3", "extract --part 0/3"]
        {
            sandbox.json(&ingest("parts", &format!("--threads 5 --stage {stage}")));
        }
        sandbox.fails(
            &ingest("parts", "--stage merge"),
            2,
            &["simulated_2022-02.pgn.zst", "--stage extract"],
        );
        sandbox.json(&ingest("parts", "--stage extract --part 1/3"));
        sandbox.json(&ingest("parts", "--threads 5 --stage merge"));
        assert!(contents(&sandbox, &format!("parts-{rule}")) == contents(&sandbox, &format!("whole-{rule}")));
    }
    sandbox.fails("ingest dumps --out early --stage select", 2, &["--stage census"]);
    sandbox.fails("ingest dumps --out early --part 0/2", 2, &["--part needs"]);
}

#[test]
fn only_new_or_changed_sources_need_a_census() {
    let sandbox = Sandbox::with_dataset();
    let read =
        |more: &str| sandbox.json(&format!("ingest dumps --out data {more}"))[0]["sources_read"].clone();
    assert_eq!(read("--stage census --select thesis --since 2022-02-03 --speed rapid"), 0);
    assert_eq!(read("--stage extract"), 0);
    for moves in ["1. e4", "1. e4 e5"] {
        sandbox.write("dumps/new.pgn", game(&[("White", "alder")], moves));
        assert_eq!(read("--stage census"), 1);
    }
}

#[test]
fn an_ingest_that_failed_midway_keeps_its_finished_sources_and_the_old_dataset() {
    let sandbox = Sandbox::with_dataset();
    let (name, before) = ("dumps/simulated_2022-03.pgn.zst", contents(&sandbox, "data"));
    let whole = sandbox.read(name);
    sandbox.write(name, &whole[..whole.len() - 1]);
    for data in ["data", "resumed"] {
        sandbox.fails(&format!("ingest dumps --out {data}"), 1, &[name, "byte", "--allow-partial"]);
    }
    assert!(contents(&sandbox, "data") == before);
    sandbox.write(name, whole);
    assert_eq!(sandbox.json("ingest dumps --out resumed --stage census")[0]["sources_read"], 1);
    sandbox.json("ingest dumps --out resumed");
    assert!(contents(&sandbox, "resumed") == before);
}

#[test]
fn filters_pick_games_and_players() {
    let sandbox = Sandbox::new();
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
    sandbox.write("a.pgn", games);
    sandbox.write("quoted.txt", "\u{feff}\"ALDER, A\"\r\n\r\n");
    sandbox.write("windows.txt", b"zo\xeb\r\n");
    for (flags, expected) in [
        ("", [5, 5]),
        ("--speed rapid,classical", [2, 2]),
        ("--since 2022-03-02", [2, 2]),
        ("--since 2022 --until 2022-03-01", [2, 2]),
        ("--since 2022-03 --until 2022-03", [3, 3]),
        ("--rating-above 1500", [0, 5]),
        ("--rating-below 1500", [5, 0]),
        ("--player ZOË", [0, 5]),
        ("--exclude quoted.txt", [0, 5]),
        ("--exclude windows.txt", [5, 0]),
        ("--max-games 7", [5, 2]),
    ] {
        // With a census, and without.
        for rule in ["--min-games 2", "--select all"] {
            sandbox.json(&format!("ingest a.pgn --out data {rule} {flags}"));
            let players = ["Alder, A", "Zoë"].into_iter().zip(expected).filter(|&(_, games)| games > 0);
            let expected: Vec<_> =
                players.map(|(player, games)| json!({"player": player, "games": games})).collect();
            assert_eq!(sandbox.json("players data"), expected, "{rule} {flags}");
        }
    }
}

#[test]
fn pseudonyms_follow_the_key_and_leave_no_name_on_disk() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.pgn",
        [("Hornbeam", "1. e4"), ("HORNBEAM", "1. d4")]
            .map(|(name, moves)| game(&[("White", name), ("Black", "sycamore")], moves))
            .concat(),
    );
    sandbox.write("one.key", "the first secret of the test\n");
    sandbox.write("two.key", "the second secret of the test\n");
    sandbox.write("short.key", "secret");
    let players = |key: &str, out: &str| {
        sandbox.json(&format!(
            "ingest a.pgn --min-games 2 --player hornbeam --pseudonymise {key}.key --out {out}"
        ));
        sandbox.json(&format!("players {out}"))
    };
    // Real names from an earlier ingest must go too.
    sandbox.json("ingest a.pgn --min-games 2 --out data");
    let first = players("one", "data");
    assert!(
        first.len() == 1
            && first[0]["games"] == 2
            && first == players("one", "again")
            && first != players("two", "other")
    );
    assert_eq!(sandbox.list("data/stages").len(), sandbox.list("again/stages").len());
    for folder in ["data", "data/stages"] {
        for bytes in
            sandbox.list(folder).iter().filter_map(|name| fs::read(sandbox.path(folder).join(name)).ok())
        {
            let text = String::from_utf8_lossy(&bytes).to_lowercase();
            assert!(["hornbeam", "sycamore", "secret"].iter().all(|word| !text.contains(word)));
        }
    }
    sandbox.fails("ingest a.pgn --pseudonymise short.key --out weak", 2, &["short.key", "too short"]);
}

#[test]
fn a_part_with_nothing_to_do_leaves_the_folder_to_the_others() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json("ingest dumps --out shared --stage census --part 3/4");
    assert_eq!(sandbox.list("shared"), [".chessprint-data"]);
}

#[test]
fn a_list_that_appears_later_is_still_checked() {
    let sandbox = Sandbox::with_dataset();
    sandbox.write("dumps/counts.txt", "simulated_2022-01.pgn.zst 1\n");
    sandbox.fails("ingest dumps --out data", 1, &["counts.txt lists 1"]);
}

#[test]
fn stopping_early_never_loses_games_unseen() {
    let sandbox = Sandbox::new();
    let month = |month, days| {
        (1..=days)
            .map(move |day| game(&[("White", "alder"), ("Date", &format!("2022.{month}.{day}"))], "1. e4"))
    };
    sandbox.write("a.pgn", month(1, 15).collect::<String>().repeat(3) + &month(2, 20).collect::<String>());
    let ingest = "ingest a.pgn --out data --set select.max_games=20";
    sandbox.fails(ingest, 1, &["select.stop_early=false"]);
    assert_eq!(sandbox.json(&format!("{ingest} --set select.stop_early=false"))[0]["games_kept"], 20);
}
