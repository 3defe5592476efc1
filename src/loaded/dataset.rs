use std::path::{Path, PathBuf};

use crate::{Options, Result};

/// A folder that [`ingest`](crate::ingest) wrote. Its tables are Arrow files, which docs/formats.md describes.
pub struct Dataset(chessprint_dataset::Dataset);

impl Dataset {
    /// One on S3 is first copied to a temporary folder.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        options.run(|| chessprint_dataset::Dataset::open(path.as_ref()).map(Self))
    }

    /// Where it is on the disk. The copy of a dataset on S3 lasts as long as this value.
    pub fn local_folder(&self) -> &Path {
        self.0.local_folder()
    }

    /// Equal for datasets that hold the same games and players.
    pub fn fingerprint(&self) -> &str {
        self.0.fingerprint()
    }

    /// The files of the table `players`, `games` or `seats`, in order. Each is read and verified first.
    pub fn table_files(&self, table: &str, options: &Options) -> Result<Vec<PathBuf>> {
        options.run(|| self.0.table_files(table))
    }
}
