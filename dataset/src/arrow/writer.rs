use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use chessprint_store::file;

use super::{
    GameRows, Manifest, Part, Player, Seat, dataset::MANIFEST, games::GameColumns, players::PlayerColumns,
    seats::SeatColumns, table::Columns,
};

/// Writes a dataset's files aside, from any thread. What is in the folder stays until [`publish`](Self::publish).
pub struct DatasetWriter {
    folder: PathBuf,
    aside: PathBuf,
    parts: Mutex<BTreeMap<(&'static str, usize), Part>>,
}

impl DatasetWriter {
    /// `folder` must have been claimed for a dataset.
    pub fn create(folder: &Path) -> Result<Self> {
        let aside = folder.join(file::UNFINISHED);
        // What a killed writer left.
        let _ = fs::remove_dir_all(&aside);
        fs::create_dir(&aside).with_context(|| format!("cannot write to {}", aside.display()))?;
        Ok(Self { folder: folder.into(), aside, parts: Mutex::default() })
    }

    /// A folder for temporary files on the dataset's disk, which goes when the writer does.
    pub fn scratch(&self) -> &Path {
        &self.aside
    }

    fn write<C: Columns>(&self, index: usize, batch: &RecordBatch) -> Result<()> {
        let part = Part::write::<C>(&self.aside, index, batch)?;
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).insert((C::TABLE, index), part);
        Ok(())
    }

    fn write_all<C: Columns, Row>(
        &self,
        mut rows: impl Iterator<Item = Result<Row>>,
        batch: impl Fn(&[Row]) -> Result<RecordBatch>,
    ) -> Result<()> {
        for index in 0.. {
            let chunk = rows.by_ref().take(C::ROWS).collect::<Result<Vec<_>>>()?;
            if chunk.is_empty() {
                break;
            }
            self.write::<C>(index, &batch(&chunk)?)?;
        }
        Ok(())
    }

    /// Writes file number `index` of the games. All but the last must be full.
    pub fn games(&self, index: usize, rows: GameRows) -> Result<()> {
        self.write::<GameColumns>(index, &rows.into_batch()?)
    }

    /// Writes the players, in the order of their names.
    pub fn players<'a>(&self, players: impl Iterator<Item = Player<'a>>) -> Result<()> {
        self.write_all::<PlayerColumns, _>(players.map(Ok), PlayerColumns::batch)
    }

    /// Writes the seats, sorted by player and time.
    pub fn seats(&self, seats: impl Iterator<Item = Result<Seat>>) -> Result<()> {
        self.write_all::<SeatColumns, _>(seats, SeatColumns::batch)
    }

    /// Of all that has been written.
    pub fn fingerprint(&self) -> String {
        let parts = self.parts.lock().unwrap_or_else(PoisonError::into_inner);
        file::checksum(parts.values().map(|part| &*part.checksum).collect::<String>().as_bytes())
    }

    /// Replaces the folder's dataset with the one written. While files move, the folder has no manifest.
    pub fn publish(self, sources: Vec<String>, criteria: String, counts: serde_json::Value) -> Result<()> {
        let fingerprint = self.fingerprint();
        let parts = self.parts.lock().unwrap_or_else(PoisonError::into_inner);
        let of =
            |table| parts.range((table, 0)..=(table, usize::MAX)).map(|(_, part)| part.clone()).collect();
        let manifest = Manifest {
            fingerprint,
            sources,
            criteria,
            counts,
            games: of(GameColumns::TABLE),
            players: of(PlayerColumns::TABLE),
            seats: of(SeatColumns::TABLE),
        };
        file::remove(&self.folder.join(MANIFEST))?;
        self.move_in::<GameColumns>(manifest.games.len())?;
        self.move_in::<PlayerColumns>(manifest.players.len())?;
        self.move_in::<SeatColumns>(manifest.seats.len())?;
        file::write_json(&self.folder.join(MANIFEST), &manifest)
    }

    fn move_in<C: Columns>(&self, count: usize) -> Result<()> {
        for name in (0..count).map(C::file_name) {
            let path = self.folder.join(&name);
            fs::rename(self.aside.join(name), &path)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let surplus = (count..).map(|index| self.folder.join(C::file_name(index)));
        surplus.take_while(|path| path.exists()).try_for_each(|path| file::remove(&path))
    }
}

impl Drop for DatasetWriter {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.aside);
    }
}
