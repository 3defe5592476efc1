//! The datasets that `enroll` makes of its sources, inside the gallery's folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use chessprint_dataset::MANIFEST;
use chessprint_store::{
    Location, Partition, file,
    folder::{FORGOTTEN_FILE, Kind},
};

/// With a number, the name of such a dataset's folder.
const PREFIX: &str = "games-";
/// All that a dataset's folder holds, but for its tables and its hidden files.
const DATASET_ENTRIES: [&str; 4] = [MANIFEST, "stages", file::UNFINISHED, FORGOTTEN_FILE];
const HIDDEN_PREFIX: &str = ".chessprint-";
const TABLES: [&str; 3] = ["games-", "players-", "seats-"];

/// The folder for one part of an enrolment. What an earlier one had saved there stays, unless it was half removed.
pub fn prepare(gallery: &Path, part: Partition) -> Result<PathBuf> {
    let path = gallery.join(format!("{PREFIX}{}", part.index()));
    if !has_marker(&path) {
        remove(&path)?;
    }
    Ok(path)
}

/// Removes one, unless the folder is a user's own.
pub fn remove(path: &Path) -> Result<()> {
    if !path.is_dir() {
        return Ok(());
    }
    // A removal that was killed may have taken the marker first.
    if has_marker(path) || Location::on_disk(path).list()?.iter().all(|name| is_dataset_entry(name)) {
        fs::remove_dir_all(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

/// Removes those of every part.
pub fn remove_all(gallery: &Path) -> Result<()> {
    for name in Location::on_disk(gallery).list()? {
        if name.strip_prefix(PREFIX).is_some_and(|rest| rest.parse::<usize>().is_ok()) {
            remove(&gallery.join(name))?;
        }
    }
    Ok(())
}

fn has_marker(path: &Path) -> bool {
    path.join(Kind::Data.marker()).exists()
}

fn is_dataset_entry(name: &str) -> bool {
    let is_table = name.ends_with(".arrow") && TABLES.iter().any(|table| name.starts_with(table));
    is_table || name.starts_with(HIDDEN_PREFIX) || DATASET_ENTRIES.contains(&name)
}
