//! Folders that the program owns. It writes into no other.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use crate::misuse;

/// What a folder holds. An empty file with this in its name marks the folder as ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A dataset and its saved stages.
    Data,
    /// A training run.
    Run,
    /// Enrolled players.
    Gallery,
    /// One folder of each of the kinds above, as `chessprint run` leaves them.
    Project,
    /// What `chessprint fetch` has downloaded.
    Downloads,
}

impl Kind {
    /// The name of the folder of this kind inside a project.
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Run => "run",
            Self::Gallery => "gallery",
            Self::Project => "project",
            Self::Downloads => "downloads",
        }
    }

    fn marker(self, folder: &Path) -> PathBuf {
        folder.join(format!(".chessprint-{}", self.name()))
    }
}

/// The right to write into a folder. If nothing was put there, dropping it removes the folder again.
pub struct Claim {
    folder: PathBuf,
    marker: PathBuf,
    /// The folders that were made, innermost first.
    made: Vec<PathBuf>,
    is_shared: bool,
}

/// Makes `folder`, or accepts it if it is empty or already holds a `kind`.
pub fn claim(folder: &Path, kind: Kind) -> Result<Claim> {
    let marker = kind.marker(folder);
    let cannot_write = || format!("cannot write to {}", folder.display());
    let occupied = match fs::read_dir(folder) {
        Ok(entries) => entries
            .flatten()
            .any(|entry| !matches!(entry.file_name().to_str(), Some("lost+found" | ".DS_Store"))),
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        Err(error) => return Err(error).with_context(cannot_write),
    };
    if occupied && !marker.exists() {
        misuse!(
            "{} is not empty and is not a chessprint {} folder: choose another --out",
            folder.display(),
            kind.name()
        );
    }
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
    let made = folder.ancestors().take_while(is_missing).map(Path::to_path_buf).collect();
    let claim = Claim { folder: folder.into(), marker, made, is_shared: false };
    fs::create_dir_all(folder).and_then(|()| fs::write(&claim.marker, "")).with_context(cannot_write)?;
    Ok(claim)
}

impl Claim {
    /// Leaves the folder even if it is empty, because another process may be about to write there.
    pub fn share(&mut self) {
        self.is_shared = true;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let holds_only_the_marker = fs::read_dir(&self.folder).is_ok_and(|entries| entries.count() <= 1);
        if holds_only_the_marker && !self.is_shared {
            let _ = fs::remove_file(&self.marker);
            let _ = self.made.iter().try_for_each(fs::remove_dir);
        }
    }
}

/// The folder that holds the file `entry` of a `kind`: `path` itself, or the one inside a project.
pub fn find(path: &Path, kind: Kind, entry: &str) -> Result<PathBuf> {
    let folder = if Kind::Project.marker(path).exists() { path.join(kind.name()) } else { path.into() };
    if folder.join(entry).is_file() {
        return Ok(folder);
    }
    let writer = match kind {
        Kind::Data => "ingest",
        Kind::Run => "train",
        Kind::Gallery => "enroll",
        Kind::Project => "run",
        Kind::Downloads => "fetch",
    };
    let fault = if folder.exists() { format!("has no {entry}") } else { "does not exist".into() };
    bail!("{} {fault}: give a folder that `chessprint {writer}` has written", folder.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_empty_or_own_folders_are_claimed() {
        let root = tempfile::tempdir().unwrap();
        let claimed = claim(root.path(), Kind::Data).unwrap();
        fs::write(root.path().join("something"), "").unwrap();
        drop(claimed);
        assert!(claim(root.path(), Kind::Data).is_ok());
        assert!(claim(root.path(), Kind::Run).is_err());
    }

    #[test]
    fn an_unused_claim_leaves_no_folder() {
        let root = tempfile::tempdir().unwrap();
        drop(claim(&root.path().join("a/b"), Kind::Run).unwrap());
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
    }
}
