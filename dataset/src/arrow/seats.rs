//! The seats table, which is the index from each player to their games.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, types::UInt32Type};
use chessprint_games::Side;

use super::{
    stored_columns::{BitColumn, DecodedFile, NumberColumn, Row},
    table::Columns,
};

/// One player's side of one game. The table is sorted by player, then time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seat {
    /// A row of the players table.
    pub player: u32,
    /// A row of the games table.
    pub game: u32,
    /// The player's colour.
    pub side: Side,
}

pub(super) struct SeatColumns {
    game: NumberColumn<u32>,
    black: BitColumn,
}

impl Columns for SeatColumns {
    const TABLE_NAME: &str = "seats";
    const ROWS_PER_FILE: usize = 1 << 20;

    fn from_file(file: &DecodedFile) -> Option<Self> {
        Some(Self { game: file.numbers::<UInt32Type>("game")?, black: file.bits("black")? })
    }
}

impl SeatColumns {
    pub fn batch(seats: &[Seat]) -> Result<RecordBatch> {
        let black: Vec<_> = seats.iter().map(|seat| seat.side == Side::Black).collect();
        let player = UInt32Array::from_iter_values(seats.iter().map(|seat| seat.player));
        let game = UInt32Array::from_iter_values(seats.iter().map(|seat| seat.game));
        let columns: [(&str, ArrayRef); 3] = [
            ("player", Arc::new(player)),
            ("game", Arc::new(game)),
            ("black", Arc::new(BooleanArray::from(black))),
        ];
        Ok(RecordBatch::try_from_iter(columns)?)
    }

    /// The caller has found the row by its `player`, which therefore need not be read.
    pub fn seat(&self, row: Row<'_>, player: u32) -> Result<Seat> {
        let side = if self.black.get(row)? { Side::Black } else { Side::White };
        Ok(Seat { player, game: self.game.get(row)?, side })
    }
}
