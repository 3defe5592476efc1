//! A table that is split into files of a fixed number of rows.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow, ensure};
use arrow_array::RecordBatch;
use chessprint_store::file::{AtomicFile, Checksummed};
use chessprint_telemetry::{Progress, Unit};
use serde::{Deserialize, Serialize};

use super::{
    checked_file::{CheckedFile, FileCache},
    ipc,
    stored_columns::{DecodedFile, Row},
};

/// The typed columns of one file of a table.
pub(super) trait Columns: Sized {
    const TABLE_NAME: &str;
    /// The last file may have fewer.
    const ROWS_PER_FILE: usize;

    /// `None` if a column is missing or of another type.
    fn from_file(file: &DecodedFile) -> Option<Self>;

    fn file_name(index: usize) -> String {
        format!("{}-{index:05}.arrow", Self::TABLE_NAME)
    }

    /// The inverse of [`file_name`](Self::file_name).
    fn file_index(name: &str) -> Option<usize> {
        let index =
            name.strip_prefix(Self::TABLE_NAME)?.strip_prefix('-')?.strip_suffix(".arrow")?.parse().ok()?;
        (Self::file_name(index) == name).then_some(index)
    }
}

/// The manifest's entry for one file, which holds one record batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FileEntry {
    pub rows: usize,
    bytes: u64,
    pub checksum: String,
}

/// Writes file number `index` of a table, and waits until it is on the disk.
pub(super) fn write_file<C: Columns>(folder: &Path, index: usize, batch: &RecordBatch) -> Result<FileEntry> {
    let path = folder.join(C::file_name(index));
    let output = Checksummed::new(AtomicFile::create(&path)?);
    let (file, checksum) = ipc::encode(batch, output)?.finish();
    file.commit()?;
    Ok(FileEntry { rows: batch.num_rows(), bytes: path.metadata()?.len(), checksum })
}

/// A table whose files are verified when first read and then stay on disk, so that it may be larger than memory.
pub(super) struct Table<C> {
    files: Vec<TableFile<C>>,
    cache: Arc<FileCache>,
}

struct TableFile<C> {
    path: PathBuf,
    entry: FileEntry,
    /// Set at the first read. The error says what is wrong with the file.
    verified: OnceLock<Result<VerifiedFile<C>, String>>,
}

struct VerifiedFile<C> {
    file: CheckedFile,
    columns: C,
}

impl<C: Columns> Table<C> {
    /// Checks only that the files exist and have the right sizes.
    pub fn open(folder: &Path, entries: &[FileEntry], cache: &Arc<FileCache>) -> Result<Self> {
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
            files.push(TableFile { path, entry: entry.clone(), verified: OnceLock::new() });
        }
        Ok(Self { files, cache: cache.clone() })
    }

    pub fn row_count(&self) -> usize {
        self.files.iter().map(|file| file.entry.rows).fold(0, usize::saturating_add)
    }

    /// In bytes.
    pub fn file_sizes(&self) -> impl Iterator<Item = u64> {
        self.files.iter().map(|file| file.entry.bytes)
    }

    /// Reads and verifies one file, for a caller who wants all its rows once.
    pub fn read_whole_file(&self, index: usize) -> Result<RecordBatch> {
        let TableFile { path, entry, .. } = &self.files[index];
        ipc::read(path)
            .and_then(|content| ipc::decode(content, &entry.checksum))
            .with_context(|| damaged(path))
    }

    /// Verifies every file, for a caller who reads them by other means.
    pub fn verified_paths(&self) -> Result<Vec<PathBuf>> {
        let progress = Progress::new("verify", Unit::Items("files"), 0, self.files.len() as u64);
        let mut paths = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            self.read_whole_file(index)?;
            paths.push(file.path.clone());
            progress.advance(1)?;
        }
        Ok(paths)
    }

    /// The columns of the file that holds `row`, and the row in that file.
    pub fn locate(&self, row: usize) -> Result<(&C, Row<'_>)> {
        let row_in_file = row % C::ROWS_PER_FILE;
        let file = self.files.get(row / C::ROWS_PER_FILE).filter(|file| row_in_file < file.entry.rows);
        let file = file.with_context(|| format!("the dataset's {} have no row {row}", C::TABLE_NAME))?;
        let VerifiedFile { file, columns } = file.verified(&self.cache)?;
        file.check_now_and_then()?;
        Ok((columns, Row { file, index: row_in_file }))
    }
}

impl<C: Columns> TableFile<C> {
    fn verified(&self, cache: &Arc<FileCache>) -> Result<&VerifiedFile<C>> {
        let verify = || self.verify(cache).map_err(|error| format!("{}: {error:#}", damaged(&self.path)));
        self.verified.get_or_init(verify).as_ref().map_err(|message| anyhow!("{message}"))
    }

    fn verify(&self, cache: &Arc<FileCache>) -> Result<VerifiedFile<C>> {
        const MISMATCH: &str = "its columns are not a dataset's";
        let (file, content) = CheckedFile::open(&self.path, &self.entry.checksum, cache.clone())?;
        let batch = ipc::decode(content.clone(), &self.entry.checksum)?;
        ensure!(batch.num_rows() == self.entry.rows, MISMATCH);
        let columns = C::from_file(&DecodedFile { content, batch }).context(MISMATCH)?;
        Ok(VerifiedFile { file, columns })
    }
}

fn damaged(path: &Path) -> String {
    format!("{} is damaged, so ingest the games again", path.display())
}
