//! `games`, on files as people have them.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{Sandbox, fixture, game, lines, succeeded};

/// 180 and 180.0 are the same number.
fn as_floats(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(as_floats).collect(),
        _ => value.as_f64().map_or(value.clone(), Value::from),
    }
}

#[test]
fn each_awkward_case_reads_as_expected() {
    let (sandbox, expected) = (Sandbox::new(), fs::read(fixture("cases").join("expected.json")).unwrap());
    let expected: serde_json::Map<String, Value> = serde_json::from_slice(&expected).unwrap();
    assert_eq!(expected.len() + 1, fs::read_dir(fixture("cases")).unwrap().count());
    for (name, games) in &expected {
        let output = sandbox
            .command("games - --json")
            .stdin(File::open(fixture("cases").join(name)).unwrap())
            .output();
        let found = lines(&succeeded(output.unwrap()).0);
        assert_eq!(found.len(), games.as_array().unwrap().len(), "{name}");
        for (number, (found, expected)) in found.iter().zip(games.as_array().unwrap()).enumerate() {
            assert_eq!((&found["game"], &found["skipped"]), (&json!(number), &expected["skipped"]), "{name}");
            for (key, value) in expected.as_object().unwrap() {
                assert_eq!(as_floats(&found[key]), as_floats(value), "{name}, game {number}, {key}");
            }
        }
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
fn a_name_cannot_drive_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.pgn",
        game(&[("White", "a\x1b[2Jb")], "1. e4") + &game(&[("Variant", "a\x1b[2Jb")], "1. e4"),
    );
    let (out, error) = sandbox.text("games a.pgn");
    assert!(
        out.contains("[2Jb") && error.contains("[2Jb") && !out.contains('\x1b') && !error.contains('\x1b')
    );
}
