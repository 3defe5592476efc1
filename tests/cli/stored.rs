//! Backward compatibility. The files of each released format version must still open, give the answers that they
//! gave, and be usable for further training and enrolment.

use std::fs;

use chessprint_store::file::FORMAT_VERSION;
use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Sandbox, assert_contains, fixture, lines};

/// How far a number may move, since other processors round differently.
const TOLERANCE: f64 = 2e-3;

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

/// Whether `current` says all that `stored` does. It may have more keys.
fn agrees(stored: &Value, current: &Value) -> bool {
    match (stored, current) {
        (Value::Object(fields), _) => {
            fields.iter().all(|(key, stored)| current.get(key).is_some_and(|current| agrees(stored, current)))
        }
        (Value::Array(stored), Value::Array(current)) => {
            stored.len() == current.len()
                && stored.iter().zip(current).all(|(stored, current)| agrees(stored, current))
        }
        _ => match (stored.as_f64(), current.as_f64()) {
            (Some(stored), Some(current)) => (stored - current).abs() < TOLERANCE,
            _ => stored == current,
        },
    }
}

#[test]
fn stored_models_give_the_answers_that_they_gave() {
    for version in 1..=FORMAT_VERSION {
        let sandbox = with_stored_files(version);
        let player = sandbox.read_text("player.txt");
        let commands = sandbox.read_text("questions.txt").replace("PLAYER", player.trim());
        let current: Vec<_> = commands.lines().flat_map(|command| sandbox.json(command)).collect();
        let stored = lines(&sandbox.read_text("answers.jsonl"));
        assert_eq!(current.len(), stored.len());
        for (stored, current) in stored.iter().zip(&current) {
            assert!(agrees(stored, current), "{stored} is now {current}");
        }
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
