//! A dataset that may still hold forgotten people, and so is not yet where anyone would look for one.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use chessprint_dataset::{Dataset, Forgotten, MANIFEST, Manifest, Removal};
use chessprint_store::{Location, file};

/// Its folder is removed when it is dropped, or else by the next ingest or `forget`.
pub struct Draft {
    whole: PathBuf,
    /// The same without the forgotten.
    reduced: PathBuf,
}

impl Draft {
    /// It makes no folder yet.
    pub fn new(dataset_folder: &Path) -> Self {
        let folder = dataset_folder.join(file::UNFINISHED);
        Self { whole: folder.join("whole"), reduced: folder.join("reduced") }
    }

    /// Where the dataset is to be written.
    pub fn path(&self) -> &Path {
        &self.whole
    }

    /// Replaces the dataset in `destination` with this one, less the forgotten. `None` if that has never had the `required`
    /// fingerprint, and then nothing is replaced.
    pub fn publish(
        &self,
        forgotten: &Forgotten,
        destination: &Location,
        required: Option<&str>,
    ) -> Result<Option<Removal>> {
        // People may have been removed from the same games in several goes, and a run may know any of the results.
        let whole = Dataset::open_players(&self.whole)?;
        let earlier = file::read_json::<Manifest>(&destination.join(MANIFEST))
            .map(|manifest| manifest.former_fingerprints);
        let former = earlier
            .ok()
            .filter(|former| former.iter().any(|earlier| whole.has_had(earlier)))
            .unwrap_or_default();

        let removal = Removal::write_copy(&self.whole, &self.reduced, forgotten, former)?;
        let finished = if removal.is_some() { &self.reduced } else { &self.whole };
        if let Some(required) = required
            && !Dataset::open_players(finished)?.has_had(required)
        {
            return Ok(None);
        }
        Removal::replace(destination, &Location::on_disk(finished))?;
        Ok(Some(removal.unwrap_or_default()))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.whole);
        let _ = fs::remove_dir_all(&self.reduced);
        if let Some(parent) = self.whole.parent() {
            let _ = fs::remove_dir(parent);
        }
    }
}
