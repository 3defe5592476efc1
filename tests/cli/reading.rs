//! `games`, on the kinds of file that people really have.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{Sandbox, array, assert_contains, assert_lacks, fixture, game, lines, stdout_of};

/// Turns integers into floats, so that 180 and 180.0 compare equal.
fn as_floats(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(as_floats).collect(),
        _ => value.as_f64().map_or(value.clone(), Value::from),
    }
}

/// Asserts that a file in `tests/cases` reads as the `expected` games, which list only the keys that matter.
fn assert_case_reads_as(sandbox: &Sandbox, name: &str, expected: &[Value]) {
    let file = File::open(fixture("cases").join(name)).unwrap();
    let found = lines(&stdout_of(sandbox.command("games - --json").stdin(file)));
    assert_eq!(found.len(), expected.len(), "{name}");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(found["game"], index, "{name}");
        assert_eq!(found["skipped"], expected["skipped"], "{name}, game {index}");
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(as_floats(&found[key]), as_floats(value), "{name}, game {index}, {key}");
        }
    }
}

#[test]
fn each_awkward_case_reads_as_expected() {
    let sandbox = Sandbox::new();
    let bytes = fs::read(fixture("cases/expected.json")).unwrap();
    let cases: serde_json::Map<String, Value> = serde_json::from_slice(&bytes).unwrap();
    // Every file in the folder is a case, but for `expected.json` itself.
    assert_eq!(cases.len() + 1, fs::read_dir(fixture("cases")).unwrap().count());
    for (name, games) in &cases {
        assert_case_reads_as(&sandbox, name, array(games));
    }
}

#[test]
fn games_are_numbered_across_sources_and_a_repeated_source_is_read_once() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("folder")).unwrap();
    sandbox.write("folder/a.pgn", game(&[], "1. e4") + &game(&[], "1. e5"));
    sandbox.write("folder/b", "1. d4 d5 *");
    sandbox.write("folder/notes.txt", "Games of the club.");
    let rows = sandbox.json("games folder folder/a.pgn");
    assert_eq!(rows.len(), 3);
    assert_eq!(rows[1], json!({"game": 1, "skipped": "illegal_move", "detail": "1. e5"}));
    assert_eq!(
        rows[2],
        json!({"game": 2, "white": null, "black": null, "white_elo": null, "black_elo": null, "result": "*",
               "date": null, "speed": null, "moves": ["d2d4", "d7d5"], "clocks": null, "berserk": [false, false]})
    );
}

#[test]
fn escape_sequences_in_tags_do_not_reach_the_terminal() {
    let sandbox = Sandbox::new();
    let printed = game(&[("White", "a\x1b[2Jb")], "1. e4");
    let warned_about = game(&[("Variant", "a\x1b[2Jb")], "1. e4");
    sandbox.write("a.pgn", printed + &warned_about);
    let (stdout, stderr) = sandbox.text("games a.pgn");
    for stream in [stdout, stderr] {
        assert_contains(&stream, "[2Jb");
        assert_lacks(&stream, "\x1b");
    }
}
