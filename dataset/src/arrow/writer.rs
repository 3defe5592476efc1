//! Writing a dataset.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use chessprint_store::{Location, file};

use super::{
    game_rows::GameRows,
    games::GameColumns,
    manifest::{MANIFEST, Manifest},
    players::{Player, PlayerColumns},
    seats::{Seat, SeatColumns},
    table::{self, Columns, FileEntry},
};

/// Writes a dataset's files to a staging folder, from any thread. The dataset that is already in the
/// folder stays until [`publish`](Self::publish).
pub struct DatasetWriter {
    folder: PathBuf,
    staging: PathBuf,
    written: Mutex<BTreeMap<FileId, FileEntry>>,
}

/// The fingerprint hashes the files in the order of these.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FileId {
    table: &'static str,
    index: usize,
}

impl DatasetWriter {
    /// `folder` must have been claimed and locked for a dataset.
    pub fn create(folder: &Path) -> Result<Self> {
        // A writer that was frozen and has lost the folder must not put its files among those of the next.
        let staging = folder.join(file::UNFINISHED).join(format!("{:016x}", rand::random::<u64>()));
        Self::remove_leftovers(folder);
        fs::create_dir_all(&staging).with_context(|| format!("cannot write to {}", staging.display()))?;
        Ok(Self { folder: folder.into(), staging, written: Mutex::default() })
    }

    /// Removes the staging folder that a killed writer may have left. `folder` must have been locked.
    pub fn remove_leftovers(folder: &Path) {
        let _ = fs::remove_dir_all(folder.join(file::UNFINISHED));
    }

    /// A folder for temporary files on the dataset's disk, which is removed when the writer is dropped.
    pub fn scratch(&self) -> &Path {
        &self.staging
    }

    /// Writes file number `index` of the games. All but the last must be full.
    pub fn games(&self, index: usize, rows: GameRows) -> Result<()> {
        self.write_file::<GameColumns>(index, &rows.into_batch()?)
    }

    /// Writes the players, in the order of their names.
    pub fn players<'a>(&self, players: impl Iterator<Item = Player<'a>>) -> Result<()> {
        self.write_table::<PlayerColumns, _>(players.map(Ok), PlayerColumns::batch)
    }

    /// Writes the seats, sorted by player and time.
    pub fn seats(&self, seats: impl Iterator<Item = Result<Seat>>) -> Result<()> {
        self.write_table::<SeatColumns, _>(seats, SeatColumns::batch)
    }

    /// A hash of all that has been written.
    pub fn fingerprint(&self) -> String {
        let checksums: String = self.written().values().map(|entry| entry.checksum.as_str()).collect();
        file::checksum(checksums.as_bytes())
    }

    /// Replaces the folder's dataset with the one written. While files move, the folder has no manifest.
    ///
    /// Each step reaches the disk before the next begins, so after a power cut a manifest still means whole tables.
    pub fn publish(self, sources: Vec<String>, criteria: String, counts: serde_json::Value) -> Result<()> {
        self.publish_after(Vec::new(), sources, criteria, counts)
    }

    /// The same for a dataset that is another, less some people.
    pub(super) fn publish_after(
        self,
        former_fingerprints: Vec<String>,
        sources: Vec<String>,
        criteria: String,
        counts: serde_json::Value,
    ) -> Result<()> {
        let manifest = Manifest {
            fingerprint: self.fingerprint(),
            former_fingerprints,
            sources,
            criteria,
            counts,
            games: self.entries::<GameColumns>(),
            players: self.entries::<PlayerColumns>(),
            seats: self.entries::<SeatColumns>(),
        };
        file::remove(&self.folder.join(MANIFEST))?;
        file::sync_folder(&self.folder)?;
        self.replace_table::<GameColumns>(manifest.games.len())?;
        self.replace_table::<PlayerColumns>(manifest.players.len())?;
        self.replace_table::<SeatColumns>(manifest.seats.len())?;
        file::sync_folder(&self.folder)?;
        file::write_json(&self.folder.join(MANIFEST), &manifest)
    }

    fn written(&self) -> MutexGuard<'_, BTreeMap<FileId, FileEntry>> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The entries of one table's files, in order.
    fn entries<C: Columns>(&self) -> Vec<FileEntry> {
        let written = self.written();
        written.iter().filter(|(id, _)| id.table == C::TABLE_NAME).map(|(_, entry)| entry.clone()).collect()
    }

    pub(super) fn write_file<C: Columns>(&self, index: usize, batch: &RecordBatch) -> Result<()> {
        let entry = table::write_file::<C>(&self.staging, index, batch)?;
        self.written().insert(FileId { table: C::TABLE_NAME, index }, entry);
        Ok(())
    }

    /// Writes `rows` in as many files as they need.
    fn write_table<C: Columns, Row>(
        &self,
        mut rows: impl Iterator<Item = Result<Row>>,
        to_batch: impl Fn(&[Row]) -> Result<RecordBatch>,
    ) -> Result<()> {
        for index in 0.. {
            let file_rows = rows.by_ref().take(C::ROWS_PER_FILE).collect::<Result<Vec<_>>>()?;
            if file_rows.is_empty() {
                break;
            }
            self.write_file::<C>(index, &to_batch(&file_rows)?)?;
        }
        Ok(())
    }

    /// Moves a table's files out of staging, and removes any further ones that the old table had.
    fn replace_table<C: Columns>(&self, file_count: usize) -> Result<()> {
        for index in 0..file_count {
            let name = C::file_name(index);
            let path = self.folder.join(&name);
            fs::rename(self.staging.join(name), &path)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        for name in Location::on_disk(&self.folder).list()? {
            if C::file_index(&name).is_some_and(|index| index >= file_count) {
                file::remove(&self.folder.join(name))?;
            }
        }
        Ok(())
    }
}

impl Drop for DatasetWriter {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.staging);
        let _ = fs::remove_dir(self.folder.join(file::UNFINISHED));
    }
}
