//! Removing people from a dataset.
//!
//! Their rows in the players table stay, with no name and no games, so that everyone else keeps the row that runs know
//! them by. The new dataset is written whole into a folder inside the old, and then copied over it. If that is cut short,
//! the next removal finishes it.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow_select::{concat::concat_batches, filter::filter_record_batch};
use chessprint_games::Side;
use chessprint_store::{Location, ScratchFolder, file};
use chessprint_telemetry::{Progress, Unit};

use super::{
    games::GameColumns,
    ipc::column,
    manifest::{MANIFEST, Manifest},
    players::Player,
    reader::Dataset,
    seats::Seat,
    table::Columns,
    writer::DatasetWriter,
};
use crate::Forgotten;

const NEXT_FOLDER: &str = "forgetting";
const SIDE_COLUMNS: [&str; 2] = ["white", "black"];
const REMOVED_PLAYER: Player<'static> = Player { name: "", games: 0 };

/// What was taken out of a dataset.
#[derive(Default)]
pub struct Removal {
    /// As it spelled them.
    pub players: Vec<String>,
    /// Those in which no other player of the dataset sat.
    pub games: usize,
    /// Those that stay for the opponent's sake, with nobody in the removed player's seat.
    pub games_kept: usize,
    /// Whether the name of a source had one of their names in it.
    pub has_renamed_sources: bool,
}

impl Removal {
    /// Removes the forgotten from the dataset in `folder`, which the caller has locked.
    pub fn apply(folder: &Location, forgotten: &Forgotten) -> Result<Self> {
        Self::finish_interrupted(folder)?;
        let next = folder.join(NEXT_FOLDER);
        // On S3 it is made on the disk first.
        let scratch = if next.path().is_some() { None } else { Some(ScratchFolder::new()?) };
        let local =
            scratch.as_ref().map(ScratchFolder::path).or(next.path()).context("no folder to write in")?;
        let Some(removal) = Self::write_copy(&folder.absolute()?, local, forgotten, Vec::new())? else {
            return Ok(Self::default());
        };
        if scratch.is_some() {
            copy_files(&Location::on_disk(local), &next)?;
        }
        copy_over(folder)?;
        Ok(removal)
    }

    /// Whether `folder` has no dataset only because a removal was cut short.
    pub fn is_interrupted(folder: &Location) -> Result<bool> {
        Ok(!folder.join(MANIFEST).exists()? && folder.join(NEXT_FOLDER).join(MANIFEST).exists()?)
    }

    /// Finishes such a removal, and drops any that had not yet begun to replace the dataset.
    pub fn finish_interrupted(folder: &Location) -> Result<()> {
        if Self::is_interrupted(folder)? { copy_over(folder) } else { discard_next(folder) }
    }

    /// Writes the dataset in `from`, less the forgotten, into the new local folder `to`. `None` if it names none of them,
    /// and then nothing is written. The copy has had the `former` fingerprints, besides that of `from`.
    pub fn write_copy(
        from: &Path,
        to: &Path,
        forgotten: &Forgotten,
        mut former: Vec<String>,
    ) -> Result<Option<Self>> {
        let dataset = Dataset::open(from)?;
        let mut manifest: Manifest = file::read_json(&dataset.folder().join(MANIFEST))?;
        let mut removal = Self::default();
        let mut players = Vec::new();
        for row in 0..dataset.games_per_player().len() {
            let player = dataset.player(row)?;
            let is_forgotten = forgotten.contains(player.name);
            if is_forgotten {
                removal.players.push(player.name.into());
            }
            players.push(if is_forgotten { REMOVED_PLAYER } else { player });
        }
        removal.has_renamed_sources = forgotten.hide_in(&mut manifest.sources);
        let criteria = without_names(&manifest.criteria, forgotten)?;
        if removal.players.is_empty() && !removal.has_renamed_sources && criteria.is_none() {
            return Ok(None);
        }

        let writer = DatasetWriter::create(to)?;
        let dropped_games = removal.copy_games(&dataset, &players, &writer)?;
        copy_seats(&dataset, &players, &dropped_games, &writer)?;
        writer.players(players.into_iter())?;
        removal.games = dropped_games.len();

        former.extend(manifest.former_fingerprints);
        former.push(manifest.fingerprint);
        former.retain(|fingerprint| *fingerprint != writer.fingerprint());
        former.sort_unstable();
        former.dedup();
        writer.publish_after(
            former,
            manifest.sources,
            criteria.unwrap_or(manifest.criteria),
            manifest.counts,
        )?;
        Ok(Some(removal))
    }

    /// Copies the dataset in `next` over that in `folder`, which has no manifest meanwhile.
    pub fn replace(folder: &Location, next: &Location) -> Result<()> {
        folder.join(MANIFEST).remove()?;
        if let Some(path) = folder.path() {
            file::sync_folder(path)?;
        }
        copy_files(next, folder)
    }

    /// Returns the old rows of the games that are dropped, rising.
    fn copy_games(
        &mut self,
        dataset: &Dataset,
        players: &[Player<'_>],
        writer: &DatasetWriter,
    ) -> Result<Vec<u32>> {
        let progress = Progress::new("forget", Unit::Items("games"), 0, dataset.games().into());
        let mut dropped = Vec::new();
        let mut written_files = 0;
        let mut unwritten: Option<RecordBatch> = None;
        for index in 0..dataset.game_files() {
            let batch = dataset.game_table().read_whole_file(index)?;
            let first_row = (index * GameColumns::ROWS_PER_FILE) as u32;
            let kept = self.unseat(&batch, first_row, players, &mut dropped)?;
            let mut rows = concat_batches(&batch.schema(), unwritten.iter().chain([&kept]))?;
            if rows.num_rows() >= GameColumns::ROWS_PER_FILE {
                writer
                    .write_file::<GameColumns>(written_files, &rows.slice(0, GameColumns::ROWS_PER_FILE))?;
                written_files += 1;
                rows = rows.slice(GameColumns::ROWS_PER_FILE, rows.num_rows() - GameColumns::ROWS_PER_FILE);
            }
            unwritten = Some(rows);
            progress.advance(batch.num_rows() as u64)?;
        }
        if let Some(rows) = unwritten.filter(|rows| rows.num_rows() > 0) {
            writer.write_file::<GameColumns>(written_files, &rows)?;
        }
        Ok(dropped)
    }

    /// One file of games with nobody in the removed players' seats, and without the games that this leaves with no player.
    fn unseat(
        &mut self,
        batch: &RecordBatch,
        first_row: u32,
        players: &[Player<'_>],
        dropped: &mut Vec<u32>,
    ) -> Result<RecordBatch> {
        let is_present = |&player: &u32| players.get(player as usize).is_some_and(|player| player.games > 0);
        let mut columns = batch.columns().to_vec();
        let mut had_removed = vec![false; batch.num_rows()];
        let mut has_player = vec![false; batch.num_rows()];
        for name in SIDE_COLUMNS {
            let seated: UInt32Array = column(batch, name).context("a file of games lacks its players")?;
            for (row, player) in seated.iter().enumerate() {
                has_player[row] |= player.as_ref().is_some_and(is_present);
                had_removed[row] |= player.is_some_and(|player| !is_present(&player));
            }
            let remaining: UInt32Array = seated.iter().map(|player| player.filter(is_present)).collect();
            columns[batch.schema().index_of(name)?] = Arc::new(remaining) as ArrayRef;
        }
        let mut is_kept = Vec::new();
        for (row, (had_removed, has_player)) in (first_row..).zip(had_removed.into_iter().zip(has_player)) {
            is_kept.push(has_player || !had_removed);
            match (had_removed, has_player) {
                (true, false) => dropped.push(row),
                (true, true) => self.games_kept += 1,
                (false, _) => {}
            }
        }
        Ok(filter_record_batch(
            &RecordBatch::try_new(batch.schema(), columns)?,
            &BooleanArray::from(is_kept),
        )?)
    }
}

fn copy_seats(
    dataset: &Dataset,
    players: &[Player<'_>],
    dropped_games: &[u32],
    writer: &DatasetWriter,
) -> Result<()> {
    let table = dataset.seat_table();
    let seats_of_file = |index| -> Result<Vec<Seat>> {
        let batch = table.read_whole_file(index)?;
        let missing = "a file of seats lacks a column";
        let rows: UInt32Array = column(&batch, "player").context(missing)?;
        let games: UInt32Array = column(&batch, "game").context(missing)?;
        let black: BooleanArray = column(&batch, "black").context(missing)?;
        let mut seats = Vec::new();
        for (row, (&player, &game)) in rows.values().iter().zip(games.values()).enumerate() {
            if players.get(player as usize).is_some_and(|player| player.games > 0) {
                let game = game - dropped_games.partition_point(|&dropped| dropped < game) as u32;
                seats.push(Seat { player, game, side: Side::BOTH[usize::from(black.value(row))] });
            }
        }
        Ok(seats)
    };
    writer.seats((0..table.file_sizes().count()).flat_map(|index| match seats_of_file(index) {
        Ok(seats) => seats.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    }))
}

/// The settings that chose the games, without the forgotten in their texts. `None` if they name none of them.
fn without_names(criteria: &str, forgotten: &Forgotten) -> Result<Option<String>> {
    let mut table: toml::Table = criteria.parse().unwrap_or_default();
    let mut has_changed = false;
    for name in table.get_mut("players").and_then(toml::Value::as_array_mut).into_iter().flatten() {
        if let toml::Value::String(name) = name {
            has_changed |= forgotten.hide_in(std::slice::from_mut(name));
        }
    }
    Ok(has_changed.then(|| table.to_string()))
}

/// Replaces the dataset in `folder` with the whole one inside it.
fn copy_over(folder: &Location) -> Result<()> {
    Removal::replace(folder, &folder.join(NEXT_FOLDER))?;
    discard_next(folder)
}

/// Copies a dataset's tables, removes any others, and copies its manifest last.
fn copy_files(from: &Location, to: &Location) -> Result<()> {
    let tables = file::read_json::<Manifest>(&from.join(MANIFEST))?.file_names();
    for name in &tables {
        to.join(name).write(&from.join(name).read()?)?;
    }
    for name in to.list()? {
        if Manifest::is_table_file(&name) && !tables.contains(&name) {
            to.join(&name).remove()?;
        }
    }
    to.join(MANIFEST).write(&from.join(MANIFEST).read()?)
}

fn discard_next(folder: &Location) -> Result<()> {
    let next = folder.join(NEXT_FOLDER);
    // Without its manifest, what is left cannot be taken for a whole dataset.
    next.join(MANIFEST).remove()?;
    next.remove_all().map(drop)
}
