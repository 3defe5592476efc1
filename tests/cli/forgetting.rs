//! `forget`: people leave a gallery, a dataset and a run's reports, and stay out.

use std::fs;

use walkdir::WalkDir;

use crate::support::{
    FAILURE, Sandbox, TINY, USAGE_ERROR, array, assert_contains, column, game_between, text,
};

/// The files under `folder` that have this name in them, in any case.
fn files_naming(sandbox: &Sandbox, folder: &str, name: &str) -> Vec<String> {
    let mut found = Vec::new();
    for entry in WalkDir::new(sandbox.path(folder)) {
        let path = entry.unwrap().into_path();
        if path.is_file()
            && String::from_utf8_lossy(&fs::read(&path).unwrap())
                .to_lowercase()
                .contains(&name.to_lowercase())
        {
            found.push(path.display().to_string());
        }
    }
    found
}

fn names(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    column(&sandbox.json(&format!("players {folder}")), "player").iter().map(text).collect()
}

#[test]
fn someone_leaves_every_file_and_the_run_goes_on() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&format!("run dumps --out project --steps 10 --set evaluate.conditions=[] {TINY}"));
    let mut expected = sandbox.json("players project/data");
    let name = text(&expected.remove(3)["player"]);
    for folder in ["project/gallery", "project/data", "project/run"] {
        assert!(!files_naming(&sandbox, folder, &name).is_empty(), "{folder}");
    }

    let forget = format!("forget {} --gallery project --data project --model project", name.to_uppercase());
    let places = sandbox.json(&forget);
    assert_eq!(column(&places, "kind"), ["gallery", "data", "run"]);
    for place in &places {
        assert_eq!(array(&place["players"]), [name.as_str()], "{place}");
    }
    assert_contains(&places[2]["remaining"].to_string(), "weights");
    assert_eq!(files_naming(&sandbox, "project", &name), [""; 0]);
    assert_eq!(sandbox.json("players project/data"), expected);
    assert_eq!(sandbox.json("players project/gallery"), expected);

    let (said, warnings) = sandbox.text(&forget);
    assert_contains(&said, "nothing needed removing");
    assert_contains(&said, "check the spelling");
    assert_contains(&warnings, "is not in project/gallery");

    let train = format!(
        "train style --data project --out project/run --steps 14 --set evaluate.conditions=[] {TINY}"
    );
    assert_contains(&sandbox.stderr(&train), "resuming after step 10");
    sandbox.json("evaluate project");
    sandbox.json("train moves --data project --style project --out moves --steps 2");
    sandbox.json("train outcome --data project --out outcome --steps 2");
    sandbox.json("evaluate moves");
    sandbox.json("evaluate outcome");
    assert_eq!(files_naming(&sandbox, "project", &name), [""; 0]);
}

#[test]
fn a_copy_of_the_list_keeps_them_out_of_all_that_run_writes() {
    let sandbox = Sandbox::with_dataset();
    let mut expected = names(&sandbox, "data");
    let name = expected.remove(0);
    sandbox.json(&format!("forget {name} --data data"));
    fs::create_dir(sandbox.path("project")).unwrap();
    sandbox.write("project/forgotten.json", sandbox.read("data/forgotten.json"));

    let run = format!("run dumps --out project --steps 2 --set evaluate.conditions=[] {TINY}");
    let ingested = sandbox.first_row(&run);
    assert_eq!(ingested["players_selected"], expected.len());
    assert_eq!(ingested["funnel"]["removed"]["name"], 1);
    assert_eq!(names(&sandbox, "project/gallery"), expected);
    assert_eq!(files_naming(&sandbox, "project", &name), [""; 0]);

    // Whoever is forgotten there afterwards stays out too.
    let later = expected.remove(0);
    sandbox.json(&format!("forget {later} --gallery project --data project --model project"));
    sandbox.json(&run);
    assert_eq!(names(&sandbox, "project/gallery"), expected);

    sandbox.json("ingest dumps --out other");
    sandbox.json(&format!("forget {} --data other", expected[0]));
    sandbox.write("project/forgotten.json", sandbox.read("other/forgotten.json"));
    sandbox.fails(&run, USAGE_ERROR, &["cannot be joined"]);
}

#[test]
fn they_stay_out_whatever_is_enrolled_or_ingested_later() {
    let sandbox = Sandbox::with_model();
    sandbox.json("enroll dumps --model run --out gallery");
    let mut expected = names(&sandbox, "gallery");
    let name = expected.remove(0);
    sandbox.json(&format!("forget {name} --gallery gallery --data data"));

    sandbox.json("ingest dumps --out data");
    assert_eq!(names(&sandbox, "data"), expected);
    assert_eq!(files_naming(&sandbox, "data", &name), [""; 0]);
    for flags in ["--merge", "--add", "--add --replace", "--model run", "--model run --replace --latest 3"] {
        sandbox.json(&format!("enroll dumps --out gallery {flags}"));
        assert_eq!(names(&sandbox, "gallery"), expected, "{flags}");
        assert_eq!(files_naming(&sandbox, "gallery", &name), [""; 0], "{flags}");
    }
}

#[test]
fn a_pseudonym_is_forgotten_by_its_name_and_key() {
    let sandbox = Sandbox::with_model();
    sandbox.write("key", "a secret that is long enough");
    sandbox.json("enroll dumps --pseudonymise key --model run --out gallery");
    let name = names(&sandbox, "data").remove(0);
    sandbox.fails(&format!("forget {name} --gallery gallery"), USAGE_ERROR, &["give the --pseudonymise"]);
    assert_eq!(names(&sandbox, "gallery").len(), 20);
    sandbox.json(&format!("forget {name} --gallery gallery --pseudonymise key"));
    sandbox.json("enroll dumps --pseudonymise key --merge --out gallery");
    assert_eq!(names(&sandbox, "gallery").len(), 19);
}

#[test]
fn a_gallery_may_lose_everyone_and_grow_again() {
    let sandbox = Sandbox::with_model();
    sandbox.write("two.pgn", game_between("alder", "birch", "1. e4 e5"));
    sandbox.json("enroll two.pgn --model run --out gallery");
    assert_contains(&sandbox.stderr("forget adler --gallery gallery"), "did you mean \"alder\"?");
    sandbox.fails("forget ? --gallery gallery", USAGE_ERROR, &["nobody"]);
    sandbox.json("forget alder birch --gallery gallery");
    assert_eq!(names(&sandbox, "gallery"), [""; 0]);
    assert!(sandbox.first_row("identify two.pgn --gallery gallery")["likeliest"].is_null());
    sandbox.json("enroll two.pgn dumps --merge --out gallery");
    assert_eq!(names(&sandbox, "gallery"), names(&sandbox, "data"));
}

#[test]
fn a_dataset_whose_replacement_was_cut_short_is_finished() {
    let sandbox = Sandbox::with_dataset();
    let name = names(&sandbox, "data").remove(0);
    sandbox.json("ingest dumps --out whole");
    sandbox.json(&format!("forget {name} --data whole"));
    sandbox.copy_folder("whole", "data/forgetting");
    fs::remove_file(sandbox.path("data/manifest.json")).unwrap();

    sandbox.json(&format!("forget {name} --data data"));
    assert_eq!(sandbox.fingerprint("data"), sandbox.fingerprint("whole"));
    assert_eq!(files_naming(&sandbox, "data", &name), [""; 0]);
}

#[test]
fn they_stay_out_under_pseudonyms_in_other_folders_and_after_a_failure() {
    let sandbox = Sandbox::with_model();
    sandbox.write("key", "a secret that is long enough");
    sandbox.json("enroll dumps --model run --out gallery");
    sandbox.copy_folder("gallery", "twin");
    let name = names(&sandbox, "data").remove(0);
    sandbox.json(&format!("forget {name} --gallery gallery --data data"));

    sandbox.write("cut.pgn.gz", b"\x1f\x8b\x08");
    sandbox.fails("enroll dumps cut.pgn.gz --merge --out gallery", FAILURE, &["cut.pgn.gz"]);
    assert_eq!(files_naming(&sandbox, "gallery", &name), [""; 0]);

    fs::create_dir(sandbox.path("new")).unwrap();
    for folder in ["new", "twin"] {
        sandbox.write(&format!("{folder}/forgotten.json"), sandbox.read("gallery/forgotten.json"));
    }
    sandbox.json("ingest dumps --out new");
    assert_contains(&sandbox.stderr("enroll dumps --merge --out twin"), "having been forgotten here");
    sandbox.json("enroll dumps --pseudonymise key --model run --replace --out gallery");
    sandbox.json("ingest dumps --pseudonymise key --out data");
    for folder in ["new", "twin", "gallery", "data"] {
        assert_eq!(names(&sandbox, folder).len(), 19, "{folder}");
    }
}

#[test]
fn a_name_leaves_the_names_of_sources_and_the_sums_of_someone_with_too_few_games() {
    let sandbox = Sandbox::with_model();
    sandbox.write("of_alder.pgn", game_between("alder", "birch", "1. e4 e5"));
    sandbox.json("enroll dumps of_alder.pgn --min-games 2 --model run --out gallery");
    sandbox.json("ingest dumps of_alder.pgn --out data");
    sandbox.json("train outcome --data data --out outcome --steps 2");
    sandbox.json("evaluate outcome");

    let places = sandbox.json("forget alder --gallery gallery --data data --model outcome");
    assert_eq!(array(&places[0]["players"]), ["alder"]);
    for folder in ["gallery", "data", "outcome"] {
        assert_eq!(files_naming(&sandbox, folder, "alder"), [""; 0]);
    }
    assert_contains(&sandbox.read_text("outcome/report.html"), "of_(hidden).pgn");
    assert_contains(&sandbox.stdout("compare outcome"), "ply");
}
