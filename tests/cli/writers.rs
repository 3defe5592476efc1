//! One writer at a time holds a dataset or a gallery, and players who were added to a gallery stay in it.

use std::fs;

use chessprint_store::{WriteScope, WriterLock, folder::Kind};

use crate::{
    stored::with_stored_files,
    support::{FAILURE, Sandbox, TINY, USAGE_ERROR, assert_contains, game_between},
};

const HELD: &str = "is being written by another process";

#[test]
fn a_dataset_that_is_held_is_refused_but_for_other_parts() {
    let sandbox = Sandbox::with_dataset();
    let take = |scope| WriterLock::take(&sandbox.location("data"), Kind::Data, scope).unwrap();
    let whole = take(WriteScope::Whole);
    for flags in ["", "--stage census --part 0/2", "--stage select", "--stage extract", "--stage merge"] {
        sandbox.fails(&format!("ingest dumps --out data {flags}"), FAILURE, &["data", HELD]);
    }
    drop(whole);

    let _part = take(WriteScope::Part("another"));
    for flags in ["--stage census --part 0/2", "--stage select", "--stage extract --part 1/2"] {
        sandbox.json(&format!("ingest dumps --out data {flags}"));
    }
    for flags in ["", "--stage merge"] {
        sandbox.fails(&format!("ingest dumps --out data {flags}"), FAILURE, &[HELD]);
    }
}

#[test]
fn stages_that_all_start_at_once_share_one_dataset() {
    let sandbox = Sandbox::with_dataset();
    let stages = [
        "merge",
        "extract --part 0/2",
        "extract --part 1/2",
        "select",
        "census --part 0/2",
        "census --part 1/2",
    ];
    let jobs =
        stages.map(|stage| sandbox.spawn(&format!("ingest dumps --out shared --wait --stage {stage}")));
    for mut job in jobs {
        assert_eq!(job.exit_status(), Some(0));
    }
    assert!(sandbox.read("shared/manifest.json") == sandbox.read("data/manifest.json"));
    assert_eq!(sandbox.list("shared"), sandbox.list("data"));
}

/// With a gallery of alder and birch from `first.pgn`, to which cedar and elm were added.
fn with_added_players() -> Sandbox {
    let sandbox = Sandbox::with_model();
    sandbox.write("first.pgn", game_between("alder", "birch", "1. e4 e5"));
    sandbox.write("second.pgn", game_between("cedar", "elm", "1. d4 d5"));
    sandbox.json("enroll first.pgn --model run --out gallery");
    sandbox.json("enroll second.pgn --add --out gallery");
    sandbox
}

fn players_in(sandbox: &Sandbox, gallery: &str) -> u64 {
    sandbox.first_row(&format!("export {gallery} --out players.csv"))["players"].as_u64().unwrap()
}

#[test]
fn a_gallery_that_is_held_is_refused() {
    let sandbox = with_added_players();
    let _lock = WriterLock::take(&sandbox.location("gallery"), Kind::Gallery, WriteScope::Whole).unwrap();
    for flags in ["--add", "--model run", "--model run --part 0/2"] {
        sandbox.fails(&format!("enroll dumps --out gallery {flags}"), FAILURE, &["gallery", HELD]);
    }
    assert_eq!(players_in(&sandbox, "gallery"), 4);
}

#[test]
fn added_players_outlast_a_repeated_enrolment_until_they_are_dropped_by_request() {
    let sandbox = with_added_players();
    assert_contains(&sandbox.stdout("enroll first.pgn --model run --out gallery"), "kept 2 added players");
    assert_eq!(players_in(&sandbox, "gallery"), 4);

    sandbox.json("enroll first.pgn --model run --out gallery --replace");
    assert_eq!(players_in(&sandbox, "gallery"), 2);
}

#[test]
fn added_players_outlast_a_repeated_enrolment_whose_games_or_model_have_changed() {
    let sandbox = with_added_players();
    let enroll = "enroll first.pgn --model run --out gallery";
    sandbox.write("first.pgn", game_between("alder", "fir", "1. c4 e5"));
    sandbox.json(enroll);
    assert_eq!(players_in(&sandbox, "gallery"), 4);

    fs::remove_dir_all(sandbox.path("run")).unwrap();
    sandbox.json(&format!("train style --data data --out run --steps 1 {TINY}"));
    sandbox.fails(enroll, USAGE_ERROR, &["would lose its 2 added players", "--replace"]);
    assert_eq!(players_in(&sandbox, "gallery"), 4);
}

#[test]
fn another_enrolment_replaces_the_gallery_and_says_who_is_dropped() {
    let sandbox = with_added_players();
    sandbox.json(&format!("train style --data data --out other --steps 1 {TINY}"));
    assert_contains(
        &sandbox.stderr("enroll first.pgn --model other --out gallery"),
        "lacks its 2 added players",
    );
    assert_eq!(players_in(&sandbox, "gallery"), 2);
}

#[test]
fn players_who_are_added_to_a_version_1_gallery_stay() {
    let sandbox = with_stored_files(1);
    sandbox.json("enroll games.pgn --add --out gallery");
    let players = players_in(&sandbox, "gallery");
    sandbox.json("enroll --data data --model style --out gallery");
    assert_eq!(players_in(&sandbox, "gallery"), players);
}

#[test]
fn the_main_job_never_loses_added_players_to_a_damaged_gallery() {
    let sandbox = Sandbox::with_dataset();
    let job = format!("run dumps --out project --steps 2 --set evaluate.conditions=[] {TINY}");
    sandbox.json(&job);
    sandbox.write("new.pgn", game_between("alder", "birch", "1. e4 e5"));
    sandbox.json("enroll new.pgn --add --out project");

    // The model can be copied from the run again.
    let model = sandbox.list("project/gallery").into_iter().find(|name| name.starts_with("model-")).unwrap();
    sandbox.write(&format!("project/gallery/{model}"), "damaged");
    sandbox.json(&job);
    assert_eq!(players_in(&sandbox, "project"), 22);

    let manifest = "project/gallery/gallery.json";
    let whole = sandbox.read(manifest);
    sandbox.write(manifest, "{");
    assert_is_refused(&sandbox, &job);
    fs::remove_file(sandbox.path(manifest)).unwrap();
    assert_is_refused(&sandbox, &job);
    sandbox.write(manifest, whole);
    assert_eq!(players_in(&sandbox, "project"), 22);
}

#[track_caller]
fn assert_is_refused(sandbox: &Sandbox, job: &str) {
    let output = sandbox.command(job).output().unwrap();
    assert_eq!(output.status.code(), Some(FAILURE));
    assert_contains(&String::from_utf8(output.stderr).unwrap(), "may hold added players");
}
