//! Folders that the program owns. It writes into no other.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use chessprint_config::misuse;

use crate::{Location, disk, writer_lock};

/// The people who must stay out of a folder. It may be copied into a new one beforehand.
pub const FORGOTTEN_FILE: &str = "forgotten.json";
/// A folder that holds only these counts as empty.
const IGNORED_FILES: [&str; 3] = ["lost+found", ".DS_Store", FORGOTTEN_FILE];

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
    /// The report on a file of vectors.
    Report,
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
            Self::Report => "report",
        }
    }

    /// The file that marks a folder as one of this kind.
    pub fn marker(self) -> String {
        format!(".chessprint-{}", self.name())
    }

    /// The subcommand that writes a folder of this kind.
    fn command(self) -> &'static str {
        match self {
            Self::Data => "ingest",
            Self::Run => "train",
            Self::Gallery => "enroll",
            Self::Project => "run",
            Self::Table => "reproduce",
            Self::Downloads => "fetch",
            Self::Report => "evaluate --vectors",
        }
    }

    /// Refuses a folder that holds something, unless it is one of this kind.
    fn check_empty_or_ours(self, folder: &Location) -> Result<()> {
        let names = folder.list()?;
        let is_empty = names
            .iter()
            .all(|name| IGNORED_FILES.contains(&name.as_str()) || name.starts_with(writer_lock::FILE_PREFIX));
        if !is_empty && !names.contains(&self.marker()) {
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
    /// The folders that had to be created, innermost first.
    created: Vec<PathBuf>,
    is_shared: bool,
}

/// Makes `folder`, or accepts it if it is empty or already holds a `kind`.
pub fn claim(folder: &Path, kind: Kind) -> Result<Claim> {
    if folder.to_str().is_some_and(|text| text.starts_with("s3://")) {
        misuse!("only what `ingest` and `train` write can be on S3: give --out a folder");
    }
    if folder.is_dir() {
        kind.check_empty_or_ours(&Location::on_disk(folder))?;
    }
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
    let created = folder.ancestors().take_while(is_missing).map(Path::to_path_buf).collect();
    // The claim comes first, so that dropping it cleans up after a failure below.
    let claim =
        Claim { folder: folder.into(), marker: folder.join(kind.marker()), created, is_shared: false };
    let cannot_write = || format!("cannot write to {}", folder.display());
    fs::create_dir_all(folder).with_context(cannot_write)?;
    fs::write(&claim.marker, "").with_context(cannot_write)?;
    // A folder whose files outlived its marker in a power cut would be refused for ever.
    disk::sync_folder(folder)?;
    for parent in claim.created.iter().filter_map(|created| created.parent()) {
        disk::sync_folder(parent)?;
    }
    Ok(claim)
}

/// Like [`claim`], on disk or on S3. On S3 it returns `None`, since there is no empty folder to remove again.
pub fn claim_anywhere(folder: &Location, kind: Kind) -> Result<Option<Claim>> {
    if let Some(path) = folder.path() {
        return claim(path, kind).map(Some);
    }
    kind.check_empty_or_ours(folder)?;
    folder.join(&kind.marker()).write(b"")?;
    Ok(None)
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
        if self.is_shared || !holds_only_the_marker {
            return;
        }
        let _ = fs::remove_file(&self.marker);
        for folder in &self.created {
            if fs::remove_dir(folder).is_err() {
                break;
            }
        }
        let has_new_writer = fs::read_dir(&self.folder).is_ok_and(|mut entries| entries.next().is_some());
        if has_new_writer {
            let _ = fs::write(&self.marker, "");
        }
    }
}

/// Where a folder of this kind would be: `location` itself, or inside it if it is a project.
pub fn of_kind(location: &Location, kind: Kind) -> Result<Location> {
    let is_project = location.join(&Kind::Project.marker()).exists()?;
    Ok(if is_project { location.join(kind.name()) } else { location.clone() })
}

/// The folder that holds the file `entry` of a `kind`: `location` itself, or the one inside a project.
pub fn find(location: &Location, kind: Kind, entry: &str) -> Result<Location> {
    let folder = of_kind(location, kind)?;
    if folder.join(entry).exists()? {
        return Ok(folder);
    }
    let command = kind.command();
    let is_in_project = matches!(kind, Kind::Data | Kind::Run | Kind::Gallery);
    let or_run = if is_in_project { " or `run`" } else { "" };
    let fault = if folder.path().is_none_or(Path::exists) {
        format!("has no {entry}")
    } else {
        "does not exist".into()
    };
    bail!("{folder} {fault}: give a folder that `chessprint {command}`{or_run} has written")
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
