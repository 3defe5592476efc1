//! Folders under `TMPDIR` that do not pile up when their processes are killed.

use std::{
    env,
    fs::{self, File},
    io,
    path::Path,
};

use anyhow::{Context, Result};
use tempfile::{Builder, NamedTempFile, TempDir};

use crate::{checksum::checksum, host_name};

/// Ends the name of the file, beside a folder, that is locked for as long as the folder's process lives.
const LOCK_SUFFIX: &str = ".in-use";

/// A temporary folder. It is removed when it is dropped, or else when this host next makes one.
pub struct ScratchFolder {
    // Fields are dropped in order, and a folder must not outlast its lock file.
    folder: TempDir,
    _lock_file: NamedTempFile,
}

impl ScratchFolder {
    /// Removes the folders of dead processes, and makes a new one.
    pub fn new() -> Result<Self> {
        Self::inside(&env::temp_dir()).context("cannot make a temporary folder: set TMPDIR")
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    fn inside(parent: &Path) -> io::Result<Self> {
        let prefix = prefix_of_this_host();
        remove_abandoned(parent, &prefix);
        let lock_file = Builder::new().prefix(&prefix).suffix(LOCK_SUFFIX).tempfile_in(parent)?;
        // Where files cannot be locked, no later process can lock this one either, and so none removes the folder.
        let _ = lock_file.as_file().lock();
        let name = lock_file.path().file_stem().unwrap_or_default();
        let folder = Builder::new().prefix(name).rand_bytes(0).tempdir_in(parent)?;
        Ok(Self { folder, _lock_file: lock_file })
    }
}

/// Hosts that share a `TMPDIR` may not see each other's locks, so each looks only at its own folders.
fn prefix_of_this_host() -> String {
    format!("chessprint-{}-", checksum(host_name().as_bytes()))
}

/// What cannot be removed, such as another user's folder, is passed over.
fn remove_abandoned(parent: &Path, prefix: &str) {
    let Ok(entries) = fs::read_dir(parent) else { return };
    for entry in entries.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
        if is_file && name.starts_with(prefix) && name.ends_with(LOCK_SUFFIX) {
            let _ = remove_if_unlocked(&entry.path());
        }
    }
}

fn remove_if_unlocked(lock_path: &Path) -> io::Result<()> {
    let lock_file = File::options().write(true).open(lock_path)?;
    lock_file.try_lock()?;
    let folder = lock_path.with_extension("");
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::remove_file(lock_path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_process_s_folder_is_removed_and_a_live_one_s_stays() {
        let parent = tempfile::tempdir().unwrap();
        let live = ScratchFolder::inside(parent.path()).unwrap();
        let abandoned = parent.path().join(prefix_of_this_host() + "killed");
        fs::create_dir(&abandoned).unwrap();
        fs::write(abandoned.join("games-00000.arrow"), "rows").unwrap();
        fs::write(abandoned.with_extension("in-use"), "").unwrap();

        drop(ScratchFolder::inside(parent.path()).unwrap());
        assert!(!abandoned.exists());
        assert!(live.path().exists());
        drop(live);
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
