//! Removing people from a gallery.

use anyhow::Result;
use chessprint_dataset::Forgotten;
use chessprint_store::WriterLock;

use super::{Gallery, blocks::Blocks, enrolment::GalleryFiles};

impl Gallery {
    /// The names of everyone of whom it holds anything, also those with too few games for a vector.
    pub fn everyone(&self) -> Result<Vec<String>> {
        let blocks = Blocks::list(&self.store)?;
        let mut everyone = Vec::new();
        for block in &self.manifest.files {
            let names = match blocks.sums(block)? {
                Some(sums) => sums.names,
                None => self.store.names(block)?,
            };
            everyone.extend(names.iter().flatten().map(String::from));
        }
        Ok(everyone)
    }

    /// Removes the vectors, sums and openings of the forgotten, and any file that stopped jobs have left. `lock` is on the
    /// whole folder, and until the new gallery is published, the old one stays whole.
    pub fn forget(&self, forgotten: &Forgotten, lock: &WriterLock) -> Result<()> {
        let blocks = Blocks::list(&self.store)?;
        let old = GalleryFiles::of(&self.manifest);
        let mut files = GalleryFiles {
            original: blocks.without(&old.original, |name| forgotten.contains(name))?,
            added: blocks.without(&old.added, |name| forgotten.contains(name))?,
        };
        if files.all().is_empty() {
            files.original.push(blocks.write(None, Vec::new())?);
        }
        lock.check()?;
        if files.all() == self.manifest.files {
            self.manifest.remove_other_files(self.folder())?;
        } else {
            let players = Blocks::list(&self.store)?.roster(&files.all())?.enrolled.len();
            files.in_place_of(&self.manifest, players).publish(&self.store, &self.file)?;
        }
        Ok(())
    }
}
