//! The folder that an ingest works in. For a dataset on S3 it is a temporary one, and each stage fetches what it
//! needs and stores what it made.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chessprint_dataset::MANIFEST;
use chessprint_store::{
    Location,
    folder::{self, Claim, Kind},
};
use rayon::prelude::*;
use tempfile::TempDir;

const STAGES: &str = "stages";

pub struct Shelf {
    /// Where the dataset belongs.
    pub home: Location,
    /// On disk.
    pub folder: PathBuf,
    pub claim: Option<Claim>,
    scratch: Option<TempDir>,
}

impl Shelf {
    pub fn claim(path: &Path) -> Result<Self> {
        let home = Location::parse(path)?;
        let claim = folder::claim_anywhere(&home, Kind::Data)?;
        let scratch = home.path().is_none().then(|| TempDir::with_prefix("chessprint-"));
        let scratch = scratch.transpose().context("cannot make a temporary folder: set TMPDIR")?;
        Ok(Self { folder: scratch.as_ref().map_or(path, TempDir::path).into(), home, claim, scratch })
    }

    /// Where the saved stage of this name is worked on.
    pub fn stage(&self, name: &str) -> PathBuf {
        self.folder.join(STAGES).join(name)
    }

    pub fn at_home(&self, stage: &Path) -> Location {
        self.home.join(STAGES).join(&stage.file_name().unwrap_or_default().to_string_lossy())
    }

    pub fn has(&self, stage: &Path) -> Result<bool> {
        self.at_home(stage).exists()
    }

    pub fn fetch(&self, stages: &[PathBuf]) -> Result<()> {
        stages
            .par_iter()
            .filter(|stage| !stage.exists())
            .try_for_each(|stage| self.at_home(stage).download(stage))
    }

    pub fn store(&self, stages: &[PathBuf]) -> Result<()> {
        stages
            .par_iter()
            .filter(|_| self.scratch.is_some())
            .try_for_each(|stage| self.at_home(stage).upload(stage))
    }

    pub fn remove_stages(&self, stays: impl Fn(&PathBuf) -> bool) -> Result<()> {
        let saved = self.home.join(STAGES).list()?.into_iter().map(|name| self.stage(&name));
        saved.filter(|stage| !stays(stage)).try_for_each(|stage| self.at_home(&stage).remove())
    }

    /// Stores the finished dataset. While its files are replaced, it has no manifest.
    pub fn store_dataset(&self) -> Result<()> {
        if self.scratch.is_none() {
            return Ok(());
        }
        let tables = |folder: &Location| {
            anyhow::Ok(folder.list()?.into_iter().filter(|name| name.ends_with(".arrow")).collect::<Vec<_>>())
        };
        let (old, new) = (tables(&self.home)?, tables(&Location::on_disk(&self.folder))?);
        let upload = |name: &str| self.home.join(name).upload(&self.folder.join(name));
        self.home.join(MANIFEST).remove()?;
        new.par_iter().try_for_each(|name| upload(name))?;
        old.iter().filter(|name| !new.contains(name)).try_for_each(|name| self.home.join(name).remove())?;
        upload(MANIFEST)
    }
}
