//! A source that changes under a job stops it.

use std::{fs, path::Path};

use anyhow::Result;
use chessprint_config::Settings;
use chessprint_dataset::{Source, scan};

const FIRST: &str = "[White \"a\"]\n\n1. e4 *\n";
/// As long as [`FIRST`].
const SECOND: &str = "[White \"b\"]\n\n1. d4 *\n";

/// Settings that forgive damage, which a change is not.
fn settings() -> Settings {
    Settings::from_toml("sources.allow_partial = true").unwrap()
}

fn resolve(path: &Path) -> Vec<Source> {
    fs::write(path, FIRST).unwrap();
    Source::resolve(&[path], &settings().sources).unwrap()
}

fn read(sources: &[Source]) -> Result<()> {
    scan("read", sources, &settings().sources, |_, games| games.count(), |_, _| Ok(()))
}

#[track_caller]
fn assert_stops(sources: &[Source]) {
    let error = format!("{:#}", read(sources).unwrap_err());
    assert!(error.contains("a.pgn"), "{error}");
    assert!(error.contains("changed while it was being read"), "{error}");
}

#[test]
fn a_file_that_is_cut_short_or_grows_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.pgn");
    for replacement in [String::new(), FIRST.repeat(2)] {
        let sources = resolve(&path);
        fs::write(&path, replacement).unwrap();
        assert_stops(&sources);
    }
}

#[test]
fn a_second_pass_notices_other_bytes_of_the_same_size_and_time() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.pgn");
    let sources = resolve(&path);
    read(&sources).unwrap();
    read(&sources).unwrap();

    let modified = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, SECOND).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    assert_stops(&sources);
}
