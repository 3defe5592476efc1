//! What each released format version stored must open whole, give the answers that it gave, and be worked on further.

use std::fs;

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Sandbox, fixture, lines};

/// A copy of each version's folder under `tests/stored`, up to today's.
fn versions() -> impl Iterator<Item = Sandbox> {
    (1..=chessprint_store::file::FORMAT_VERSION).map(|version| {
        let (sandbox, folder) = (Sandbox::new(), fixture(&format!("stored/{version}")));
        for entry in WalkDir::new(&folder).min_depth(1) {
            let from = entry.unwrap().into_path();
            let to = sandbox.path("").join(from.strip_prefix(&folder).unwrap());
            if from.is_dir() { fs::create_dir(to) } else { fs::copy(from, to).map(drop) }.unwrap();
        }
        sandbox
    })
}

/// Keys may have been added since, and other processors round otherwise.
fn still_holds(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), _) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| still_holds(then, now)))
        }
        (Value::Array(then), Value::Array(now)) => {
            then.len() == now.len() && then.iter().zip(now).all(|(then, now)| still_holds(then, now))
        }
        _ => then.as_f64().zip(now.as_f64()).map_or(then == now, |(then, now)| (then - now).abs() < 2e-3),
    }
}

#[test]
fn stored_models_give_the_answers_that_they_gave() {
    for sandbox in versions() {
        let read = |name| String::from_utf8(sandbox.read(name)).unwrap();
        let questions = read("questions.txt").replace("PLAYER", read("player.txt").trim());
        let answers: Vec<_> = questions.lines().flat_map(|question| sandbox.json(question)).collect();
        let stored = lines(&read("answers.jsonl"));
        assert_eq!(answers.len(), stored.len());
        for (then, now) in stored.iter().zip(&answers) {
            assert!(still_holds(then, now), "{then} is now {now}");
        }
    }
}

#[test]
fn stored_runs_resume_and_a_stored_gallery_grows() {
    for sandbox in versions() {
        for (task, flags) in [("moves", "--style style"), ("outcome", ""), ("style", "")] {
            let train = format!(
                "train {task} --data data --out {task} --config {task}/config.toml --steps 42 {flags}"
            );
            assert!(sandbox.text(&train).1.contains("resuming after step 40"), "{task}");
            assert!(!sandbox.json(&format!("evaluate {task}")).is_empty());
        }
        let (players, grown) =
            (sandbox.json("players data").len(), &sandbox.json("enroll games.pgn --add --out gallery")[0]);
        assert!(grown["players_in_gallery"].as_u64().unwrap() > players as u64);
    }
}
