//! A table that is split into files of a fixed number of rows.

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
    const TABLE_NAME: &str;
    /// The last file may have fewer.
    const ROWS_PER_FILE: usize;

    /// `None` if a column is missing or of another type.
    fn from_batch(batch: &RecordBatch) -> Option<Self>;

    fn file_name(index: usize) -> String {
        format!("{}-{index:05}.arrow", Self::TABLE_NAME)
    }
}

/// The manifest's entry for one file, which holds one record batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FileEntry {
    pub rows: usize,
    bytes: u64,
    pub checksum: String,
}

/// Writes file number `index` of a table.
pub(super) fn write_file<C: Columns>(folder: &Path, index: usize, batch: &RecordBatch) -> Result<FileEntry> {
    let path = folder.join(C::file_name(index));
    let output = Checksummed::new(AtomicFile::create(&path)?);
    let (file, checksum) = ipc::encode(batch, output)?.finish();
    file.commit_unsynced()?;
    Ok(FileEntry { rows: batch.num_rows(), bytes: path.metadata()?.len(), checksum })
}

/// A table whose files are mapped and checked when first read, so that it may be larger than memory.
pub(super) struct Table<C> {
    files: Vec<TableFile<C>>,
}

struct TableFile<C> {
    path: PathBuf,
    entry: FileEntry,
    /// Once the file has been mapped: its columns, or what is wrong with it.
    columns: OnceLock<Result<C, String>>,
}

impl<C: Columns> Table<C> {
    /// Checks only that the files exist and have the right sizes.
    pub fn open(folder: &Path, entries: &[FileEntry]) -> Result<Self> {
        let mut files = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let path = folder.join(C::file_name(index));
            let size = path.metadata().with_context(|| damaged(&path))?.len();
            ensure!(
                size == entry.bytes,
                "{}: it has {size} bytes in place of {}",
                damaged(&path),
                entry.bytes
            );
            files.push(TableFile { path, entry: entry.clone(), columns: OnceLock::new() });
        }
        Ok(Self { files })
    }

    pub fn row_count(&self) -> usize {
        self.files.iter().map(|file| file.entry.rows).fold(0, usize::saturating_add)
    }

    /// The columns of the file that holds `row`, and the row's index in that file.
    pub fn locate(&self, row: usize) -> Result<(&C, usize)> {
        let row_in_file = row % C::ROWS_PER_FILE;
        let file = self.files.get(row / C::ROWS_PER_FILE).filter(|file| row_in_file < file.entry.rows);
        let file = file.with_context(|| format!("the dataset's {} have no row {row}", C::TABLE_NAME))?;
        Ok((file.columns()?, row_in_file))
    }
}

impl<C: Columns> TableFile<C> {
    fn columns(&self) -> Result<&C> {
        let load = || self.load().map_err(|error| format!("{}: {error:#}", damaged(&self.path)));
        self.columns.get_or_init(load).as_ref().map_err(|message| anyhow!("{message}"))
    }

    fn load(&self) -> Result<C> {
        const MISMATCH: &str = "its columns are not a dataset's";
        let batch = ipc::decode(ipc::map(&self.path)?, &self.entry.checksum)?;
        ensure!(batch.num_rows() == self.entry.rows, MISMATCH);
        C::from_batch(&batch).context(MISMATCH)
    }
}

fn damaged(path: &Path) -> String {
    format!("{} is damaged, so ingest the games again", path.display())
}
