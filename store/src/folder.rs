//! Folders that the program owns. It writes into no other.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use crate::Location;
use chessprint_config::misuse;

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
    /// The runs of `chessprint reproduce`.
    Table,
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
            Self::Table => "table",
            Self::Downloads => "downloads",
        }
    }

    /// The file that marks a folder as one of this kind.
    pub fn marker(self) -> String {
        format!(".chessprint-{}", self.name())
    }

    /// Refuses a folder that holds something, unless it is one of this kind.
    fn check_vacancy(self, folder: &Location) -> Result<()> {
        let names = folder.list()?;
        if names.iter().any(|name| !matches!(&**name, "lost+found" | ".DS_Store"))
            && !names.contains(&self.marker())
        {
            misuse!(
                "{folder} is not empty and is not a chessprint {} folder: choose another --out",
                self.name()
            );
        }
        Ok(())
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
    if folder.to_str().is_some_and(|text| text.starts_with("s3://")) {
        misuse!("only what `ingest` and `train` write can be on S3: give --out a folder");
    }
    let (marker, cannot_write) =
        (folder.join(kind.marker()), || format!("cannot write to {}", folder.display()));
    if folder.is_dir() {
        kind.check_vacancy(&Location::on_disk(folder))?;
    }
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
    let made = folder.ancestors().take_while(is_missing).map(Path::to_path_buf).collect();
    let claim = Claim { folder: folder.into(), marker, made, is_shared: false };
    fs::create_dir_all(folder).and_then(|()| fs::write(&claim.marker, "")).with_context(cannot_write)?;
    Ok(claim)
}

/// The same on disk, and on S3, where there is nothing to remove again.
pub fn claim_anywhere(folder: &Location, kind: Kind) -> Result<Option<Claim>> {
    if let Some(path) = folder.path() {
        return claim(path, kind).map(Some);
    }
    kind.check_vacancy(folder)?;
    folder.join(&kind.marker()).write(b"").map(|()| None)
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

/// The folder that holds the file `entry` of a `kind`: `place` itself, or the one inside a project.
pub fn find(location: &Location, kind: Kind, entry: &str) -> Result<Location> {
    let folder = if location.join(&Kind::Project.marker()).exists()? {
        location.join(kind.name())
    } else {
        location.clone()
    };
    if folder.join(entry).exists()? {
        return Ok(folder);
    }
    let writer = match kind {
        Kind::Data => "ingest",
        Kind::Run => "train",
        Kind::Gallery => "enroll",
        Kind::Project => "run",
        Kind::Table => "reproduce",
        Kind::Downloads => "fetch",
    };
    let fault = if folder.path().is_none_or(Path::exists) {
        format!("has no {entry}")
    } else {
        "does not exist".into()
    };
    bail!("{folder} {fault}: give a folder that `chessprint {writer}` has written")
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
