use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, anyhow, ensure};
use arrow_array::RecordBatch;
use chessprint_store::file::{AtomicFile, Checksummed};
use serde::{Deserialize, Serialize};

use super::ipc;

/// The typed columns of one file of a table.
pub(super) trait Columns: Sized {
    const TABLE: &str;
    /// Rows in each file but the last.
    const ROWS: usize;

    /// `None` if a column is missing or of another type.
    fn from_batch(batch: &RecordBatch) -> Option<Self>;

    fn file_name(index: usize) -> String {
        format!("{}-{index:05}.arrow", Self::TABLE)
    }
}

/// The manifest's entry for one file, which holds one record batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub(super) rows: usize,
    bytes: u64,
    pub(super) checksum: String,
}

impl Part {
    pub(super) fn write<C: Columns>(folder: &Path, index: usize, batch: &RecordBatch) -> Result<Self> {
        let path = folder.join(C::file_name(index));
        let (file, checksum) = ipc::encode(batch, Checksummed::new(AtomicFile::create(&path)?))?.finish();
        file.commit_unsynced()?;
        Ok(Self { rows: batch.num_rows(), bytes: path.metadata()?.len(), checksum })
    }
}

/// A table whose files are mapped and checked when first read, so that it may be larger than memory.
pub(super) struct Table<C> {
    files: Vec<(PathBuf, Part, Lazy<C>)>,
}

/// A file's columns once they are mapped, or why they cannot be.
type Lazy<C> = OnceLock<Result<C, String>>;

impl<C: Columns> Table<C> {
    pub fn open(folder: &Path, parts: &[Part]) -> Result<Self> {
        let mut files = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let path = folder.join(C::file_name(index));
            let size = path.metadata().with_context(|| damaged(&path))?.len();
            ensure!(size == part.bytes, "{}: it has {size} bytes in place of {}", damaged(&path), part.bytes);
            files.push((path, part.clone(), OnceLock::new()));
        }
        Ok(Self { files })
    }

    /// The columns that hold `row`, and its place in them.
    pub fn row(&self, row: usize) -> Result<(&C, usize)> {
        let file = self.files.get(row / C::ROWS).filter(|(_, part, _)| row % C::ROWS < part.rows);
        let (path, part, columns) =
            file.with_context(|| format!("the dataset's {} have no row {row}", C::TABLE))?;
        let columns =
            columns.get_or_init(|| map(path, part).map_err(|error| format!("{}: {error:#}", damaged(path))));
        Ok((columns.as_ref().map_err(|message| anyhow!("{message}"))?, row % C::ROWS))
    }
}

fn damaged(path: &Path) -> String {
    format!("{} is damaged, so ingest the games again", path.display())
}

fn map<C: Columns>(path: &Path, part: &Part) -> Result<C> {
    Some(ipc::decode(ipc::map(path)?, &part.checksum)?)
        .filter(|batch| batch.num_rows() == part.rows)
        .as_ref()
        .and_then(C::from_batch)
        .context("its columns are not a dataset's")
}
