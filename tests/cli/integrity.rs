//! Damaged, changed and half-written files are refused by name or made again, and a name for nobody is refused.

use std::{fs, io::Read};

use crate::support::{
    FAILURE, Sandbox, TINY, USAGE_ERROR, assert_contains, assert_lacks, game_between, wait_until,
};

/// Flips the lowest bit of the first digit after `key`, which leaves the text well formed.
fn flip_digit_after(sandbox: &Sandbox, file: &str, key: &str) {
    let mut bytes = sandbox.read(file);
    let start = bytes.windows(key.len()).position(|window| window == key.as_bytes()).unwrap();
    let digit = bytes[start + key.len()..].iter_mut().find(|byte| byte.is_ascii_digit()).unwrap();
    *digit ^= 1;
    sandbox.write(file, bytes);
}

fn model_file_of_gallery(sandbox: &Sandbox) -> String {
    let name = sandbox.list("gallery").into_iter().find(|name| name.starts_with("model-")).unwrap();
    format!("gallery/{name}")
}

#[test]
fn a_changed_digit_in_any_description_is_refused_by_name() {
    let sandbox = Sandbox::with_model();
    sandbox.json("enroll --data data --model run --out gallery --latest 2");
    sandbox.json("evaluate run --set evaluate.conditions=[]");
    let gallery_model = model_file_of_gallery(&sandbox);
    for (file, key, command) in [
        ("data/manifest.json", "games_read", "players data"),
        ("run/run.json", "held_out", "evaluate run"),
        ("run/model.safetensors", "phases", "enroll --data data --model run --out other"),
        ("run/report.json", "reference_games", "compare run"),
        ("gallery/gallery.json", "skip_moves", "export gallery --out a.csv"),
        (&gallery_model, "phases", "export gallery --out a.csv"),
    ] {
        let whole = sandbox.read(file);
        flip_digit_after(&sandbox, file, key);
        sandbox.fails(command, FAILURE, &[file, "is damaged"]);
        sandbox.write(file, whole);
    }
}

#[test]
fn a_gallery_refuses_an_intact_model_that_is_not_its_own() {
    let sandbox = Sandbox::with_model();
    sandbox.json("enroll --data data --model run --out gallery --latest 2");
    sandbox.json(&format!("train style --data data --out other --steps 1 {TINY}"));
    let model = model_file_of_gallery(&sandbox);
    sandbox.write(&model, sandbox.read_model("other"));
    sandbox.fails(
        "identify dumps --gallery gallery",
        FAILURE,
        &[&model, "not the model that made the gallery"],
    );
}

#[test]
fn a_dataset_that_is_cut_short_under_training_stops_it_by_name() {
    let sandbox = Sandbox::with_dataset();
    let mut running = sandbox.spawn(&format!("train style --data data --out run --steps 1000000 {TINY}"));
    wait_until(|| sandbox.steps("run").len() > 5);
    sandbox.write("data/games-00000.arrow", "");
    wait_until(|| running.has_exited());
    assert_eq!(running.exit_status(), Some(FAILURE));
    let mut log = String::new();
    running.0.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert_contains(&log, "games-00000.arrow was changed");
}

/// Leaves the first half of each saved stage whose name ends in `suffix`.
fn cut_stages(sandbox: &Sandbox, suffix: &str) {
    for name in sandbox.list("data/stages").iter().filter(|name| name.ends_with(suffix)) {
        let file = format!("data/stages/{name}");
        let whole = sandbox.read(&file);
        sandbox.write(&file, &whole[..whole.len() / 2]);
    }
}

#[test]
fn what_a_power_cut_leaves_of_an_ingest_is_mended_by_the_next() {
    let sandbox = Sandbox::with_dataset();
    let games = sandbox.read("data/games-00000.arrow");
    let names = sandbox.list("data");
    let stages = sandbox.list("data/stages");
    for stage in &stages {
        sandbox.write(&format!("data/stages/{stage}"), "");
    }
    fs::create_dir(sandbox.path("data/unfinished")).unwrap();
    for file in [
        "games-00000.arrow",
        "games-00007.arrow",
        "unfinished/games-00000.arrow",
        "stages/a.census.unfinished",
    ] {
        sandbox.write(&format!("data/{file}"), "");
    }

    sandbox.json("ingest dumps --out data");
    assert!(sandbox.read("data/games-00000.arrow") == games);
    assert_eq!(sandbox.list("data"), names);
    assert_eq!(sandbox.list("data/stages"), stages);
}

#[test]
fn a_stage_that_runs_alone_mends_damaged_stages() {
    let sandbox = Sandbox::with_dataset();
    let manifest = sandbox.read("data/manifest.json");
    cut_stages(&sandbox, ".extraction");
    assert_eq!(sandbox.first_row("ingest dumps --out data --stage extract --part 0/3")["sources_read"], 1);
    cut_stages(&sandbox, ".census");
    sandbox.json("ingest dumps --out data --stage select");
    for stage in ["extract", "merge", "merge --wait"] {
        cut_stages(&sandbox, ".selection");
        sandbox.json(&format!("ingest dumps --out data --stage {stage}"));
    }
    assert!(sandbox.read("data/manifest.json") == manifest);
}

#[test]
fn what_a_killed_enrolment_leaves_is_removed_and_a_user_s_folder_is_not() {
    let sandbox = Sandbox::with_model();
    sandbox.write("a.pgn", game_between("alder", "birch", "1. e4 e5"));
    let enroll = "enroll a.pgn --model run --out gallery";
    sandbox.json(enroll);
    fs::create_dir(sandbox.path("gallery/games-2026")).unwrap();
    sandbox.write("gallery/games-2026/unfinished.pgn", "precious");
    let names = sandbox.list("gallery");

    for folder in ["gallery/games-0", "gallery/games-3"] {
        sandbox.json(&format!("ingest a.pgn --select all --out {folder}"));
        fs::remove_file(sandbox.path(folder).join(".chessprint-data")).unwrap();
    }
    sandbox.write("gallery/players-kept.0123456789abcdef.arrow.unfinished", "");
    sandbox.json(enroll);
    assert_eq!(sandbox.list("gallery"), names);
}

#[test]
fn a_name_that_stands_for_nobody_is_refused_everywhere() {
    let sandbox = Sandbox::with_model();
    sandbox.json("enroll --data data --model run --out gallery --latest 2");
    for name in ["", "?"] {
        for command in [
            "ingest dumps --out new --player=",
            "ingest dumps --out new --set select.players=",
            "run dumps --out new --player=",
            "enroll dumps --model run --out new --player=",
            "mimic dumps --base net.pb --out new --player=",
            "identify dumps --gallery gallery --player=",
            "similar --gallery gallery --player=",
            "verify dumps dumps --model run --player=",
            "encode data --model run --out new --player=",
            "predict moves dumps --model run --gallery gallery --as=",
        ] {
            sandbox.fails(&format!("{command}{name}"), USAGE_ERROR, &["nobody"]);
        }
    }
    sandbox.write("names.txt", "alder\n\n?\n");
    sandbox.fails("ingest dumps --out new --exclude names.txt", USAGE_ERROR, &["names.txt", "nobody"]);
    sandbox.fails("ingest dumps --out new --rating-above inf", USAGE_ERROR, &["select.rating_above"]);
    assert!(!sandbox.path("new").exists());
}

#[test]
fn a_chart_holds_no_character_that_xml_forbids() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json("train outcome --data data --out run --steps 1 --set batch.examples=8");
    sandbox.write("a.pgn", game_between("x\u{ffff}", "y", "1. e4 e5"));
    sandbox.json("predict outcome a.pgn --model run --chart a.svg");
    let chart = sandbox.read_text("a.svg");
    assert_lacks(&chart, "\u{ffff}");
    assert_contains(&chart, r"x\u{ffff}");
}
