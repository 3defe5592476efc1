//! The players table.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt32Array};

use super::{ipc::column, stored_columns::DecodedFile, table::Columns};

/// A row of the players table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Player<'a> {
    /// As the sources spell it.
    pub name: &'a str,
    /// How many of their games are kept.
    pub games: u32,
}

/// Unlike those of the other tables, these stay in memory.
pub(super) struct PlayerColumns {
    name: StringArray,
    games: UInt32Array,
}

impl Columns for PlayerColumns {
    const TABLE_NAME: &str = "players";
    const ROWS_PER_FILE: usize = 1 << 18;

    fn from_file(file: &DecodedFile) -> Option<Self> {
        Some(Self { name: column(&file.batch, "name")?, games: column(&file.batch, "games")? })
    }
}

impl PlayerColumns {
    pub fn batch(players: &[Player<'_>]) -> Result<RecordBatch> {
        let name = StringArray::from_iter_values(players.iter().map(|player| player.name));
        let games = UInt32Array::from_iter_values(players.iter().map(|player| player.games));
        let columns: [(&str, ArrayRef); 2] = [("name", Arc::new(name)), ("games", Arc::new(games))];
        Ok(RecordBatch::try_from_iter(columns)?)
    }

    pub fn player(&self, row: usize) -> Player<'_> {
        Player { name: self.name.value(row), games: self.games.value(row) }
    }
}
