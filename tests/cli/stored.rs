//! Backward compatibility. The files of each released format version must still open, give the answers that they
//! gave, and be usable for further training and enrolment.

use std::fs;

use chessprint_store::file::FORMAT_VERSION;
use walkdir::WalkDir;

use crate::support::{Sandbox, USAGE_ERROR, assert_agree, assert_contains, fixture, game_between, lines};

/// With a copy of one format version's folder under `tests/stored`.
pub fn with_stored_files(version: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    let folder = fixture(&format!("stored/{version}"));
    for entry in WalkDir::new(&folder).min_depth(1) {
        let from = entry.unwrap().into_path();
        let to = sandbox.path("").join(from.strip_prefix(&folder).unwrap());
        if from.is_dir() {
            fs::create_dir(to).unwrap();
        } else {
            fs::copy(from, to).unwrap();
        }
    }
    sandbox
}

#[test]
fn stored_models_give_the_answers_that_they_gave() {
    for version in 1..=FORMAT_VERSION {
        let sandbox = with_stored_files(version);
        let player = sandbox.read_text("player.txt");
        let commands = sandbox.read_text("questions.txt").replace("PLAYER", player.trim());
        let current: Vec<_> = commands.lines().flat_map(|command| sandbox.json(command)).collect();
        let stored = lines(&sandbox.read_text("answers.jsonl"));
        assert_agree(&stored, &current);
    }
}

#[test]
fn stored_runs_resume_and_a_stored_gallery_grows() {
    for version in 1..=FORMAT_VERSION {
        let sandbox = with_stored_files(version);
        for (task, flags) in [("moves", "--style style"), ("outcome", ""), ("style", "")] {
            let train = format!(
                "train {task} --data data --out {task} --config {task}/config.toml --steps 42 {flags}"
            );
            assert_contains(&sandbox.stderr(&train), "resuming after step 40");
            assert!(!sandbox.json(&format!("evaluate {task}")).is_empty());
        }
        let players = sandbox.json("players data").len() as u64;
        let summary = sandbox.first_row("enroll games.pgn --add --out gallery");
        assert!(summary["players_in_gallery"].as_u64().unwrap() > players);
    }
}

#[test]
fn a_gallery_of_version_1_forgets_and_must_be_enrolled_again_for_a_merge() {
    let sandbox = with_stored_files(1);
    let merge = "enroll games.pgn --merge --out gallery";
    sandbox.fails(merge, USAGE_ERROR, &["must be enrolled once more"]);
    let players = sandbox.json("players gallery");
    assert_eq!(players, sandbox.json("players data"));

    let first = players[0]["player"].as_str().unwrap();
    sandbox.json(&format!("forget {first} --gallery gallery --data data --model style"));
    assert_eq!(sandbox.json("players gallery"), players[1..]);
    assert_eq!(sandbox.json("players data"), players[1..]);
    sandbox.json("enroll games.pgn --add --out gallery");
    sandbox.fails(merge, USAGE_ERROR, &["must be enrolled once more"]);

    sandbox.json("enroll --data data --model style --replace --out gallery");
    sandbox.json(merge);
}

#[test]
fn the_sums_of_a_stored_gallery_take_more_games() {
    for version in 2..=FORMAT_VERSION {
        let sandbox = with_stored_files(version);
        let player = sandbox.read_text("player.txt");
        sandbox.write("new.pgn", game_between(player.trim(), "alder", "1. e4 e5 2. Nf3 Nc6"));
        sandbox.json("enroll new.pgn --merge --out gallery");
        sandbox.json("ingest data new.pgn --select all --out all");
        sandbox.json("enroll --data all --model style --out afresh");
        let similar = |gallery: &str| sandbox.json(&format!("similar --player {player} --gallery {gallery}"));
        assert_agree(&similar("afresh"), &similar("gallery"));
    }
}
