//! Where an ingest keeps its stage files and its dataset.
//!
//! The stages always work in a folder on disk. For a dataset on S3 that is a temporary folder, and each stage
//! downloads what it needs and uploads what it made.

use std::{
    path::{Path, PathBuf},
    slice,
};

use anyhow::Result;
use chessprint_dataset::{DatasetWriter, MANIFEST};
use chessprint_store::{
    Location, ScratchFolder, file,
    folder::{self, Claim, Kind},
};
use rayon::prelude::*;

use crate::stage_file::{DamagedStage, StageReader};

const STAGES_FOLDER: &str = "stages";

/// Its methods know a stage file by its [`local_path`](Self::local_path).
pub struct StageStore {
    /// Where the dataset belongs: on disk or on S3.
    pub destination: Location,
    /// The working folder. It is the destination itself, if that is on disk.
    pub local_folder: PathBuf,
    claim: Option<Claim>,
    /// Owns the working folder, if the destination is on S3.
    temporary_folder: Option<ScratchFolder>,
}

impl StageStore {
    /// Claims `path`, a folder or an S3 URL, for a dataset.
    pub fn claim(path: &Path) -> Result<Self> {
        let destination = Location::parse(path)?;
        let claim = folder::claim_anywhere(&destination, Kind::Data)?;
        if destination.path().is_some() {
            return Ok(Self { destination, local_folder: path.into(), claim, temporary_folder: None });
        }
        let temporary = ScratchFolder::new()?;
        let local_folder = temporary.path().into();
        Ok(Self { destination, local_folder, claim, temporary_folder: Some(temporary) })
    }

    /// Leaves the folder in place even if it stays empty, since another process may be about to write there.
    pub fn share(&mut self) {
        if let Some(claim) = &mut self.claim {
            claim.share();
        }
    }

    /// Where the stage file of this name is read and written.
    pub fn local_path(&self, name: &str) -> PathBuf {
        self.local_folder.join(STAGES_FOLDER).join(name)
    }

    /// Whether the destination has this stage file.
    pub fn contains(&self, stage: &Path) -> Result<bool> {
        self.stored_location(stage).exists()
    }

    /// Whether the destination has this stage file, and it is as it was written.
    pub fn contains_intact(&self, stage: &PathBuf) -> Result<bool> {
        if !self.contains(stage)? {
            return Ok(false);
        }
        self.download(slice::from_ref(stage))?;
        match StageReader::verify(stage) {
            Ok(()) => Ok(true),
            Err(error) if error.is::<DamagedStage>() => {
                tracing::warn!("{} is damaged, and is made again", self.stored_location(stage));
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// Removes what killed writers have left, which frees the disk for this one. The whole folder must be locked.
    pub fn remove_unfinished(&self) -> Result<()> {
        DatasetWriter::remove_leftovers(&self.local_folder);
        self.retain(|stage| stage.extension().is_none_or(|extension| extension != file::UNFINISHED))
    }

    /// Blocks until the destination has this stage file.
    pub fn wait_for(&self, stage: &Path) -> Result<()> {
        self.stored_location(stage).wait()
    }

    /// Downloads the stage files that the working folder lacks.
    pub fn download(&self, stages: &[PathBuf]) -> Result<()> {
        stages
            .par_iter()
            .filter(|stage| !stage.exists())
            .try_for_each(|stage| self.stored_location(stage).download(stage))
    }

    /// Uploads stage files, if the destination is on S3.
    pub fn upload(&self, stages: &[PathBuf]) -> Result<()> {
        if !self.is_remote() {
            return Ok(());
        }
        stages.par_iter().try_for_each(|stage| self.stored_location(stage).upload(stage))
    }

    /// Removes a stage file from the destination, if it is there.
    pub fn remove(&self, stage: &Path) -> Result<()> {
        self.stored_location(stage).remove()
    }

    /// Removes from the destination every stage file for which `keep` is false.
    pub fn retain(&self, keep: impl Fn(&PathBuf) -> bool) -> Result<()> {
        for name in self.destination.join(STAGES_FOLDER).list()? {
            let stage = self.local_path(&name);
            if !keep(&stage) {
                self.remove(&stage)?;
            }
        }
        Ok(())
    }

    /// Uploads the finished dataset, if the destination is on S3. While its tables are replaced, it has no manifest.
    pub fn upload_dataset(&self) -> Result<()> {
        if !self.is_remote() {
            return Ok(());
        }
        let old_tables = table_files(&self.destination)?;
        let new_tables = table_files(&Location::on_disk(&self.local_folder))?;
        self.destination.join(MANIFEST).remove()?;
        new_tables.par_iter().try_for_each(|name| self.upload_dataset_file(name))?;
        for name in old_tables.iter().filter(|name| !new_tables.contains(name)) {
            self.destination.join(name).remove()?;
        }
        self.upload_dataset_file(MANIFEST)
    }

    fn upload_dataset_file(&self, name: &str) -> Result<()> {
        self.destination.join(name).upload(&self.local_folder.join(name))
    }

    fn is_remote(&self) -> bool {
        self.temporary_folder.is_some()
    }

    fn stored_location(&self, stage: &Path) -> Location {
        let name = stage.file_name().unwrap_or_default().to_string_lossy();
        self.destination.join(STAGES_FOLDER).join(&name)
    }
}

/// The names of the Arrow files in a dataset's folder.
fn table_files(folder: &Location) -> Result<Vec<String>> {
    Ok(folder.list()?.into_iter().filter(|name| name.ends_with(".arrow")).collect())
}

/// Removes all that ingests have left beside the dataset in `folder`, which the caller has locked.
pub fn remove_stages(folder: &Location) -> Result<()> {
    if let Some(path) = folder.path() {
        DatasetWriter::remove_leftovers(path);
    }
    let stages = folder.join(STAGES_FOLDER);
    stages.list()?.iter().try_for_each(|name| stages.join(name).remove())
}
