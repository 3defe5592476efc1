use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use chessprint_games::Side;

use super::{ipc::column, table::Columns};

/// One player's place in one game. The table is sorted by player, then time.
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
    player: UInt32Array,
    game: UInt32Array,
    black: BooleanArray,
}

impl Columns for SeatColumns {
    const TABLE: &str = "seats";
    const ROWS: usize = 1 << 20;

    fn from_batch(batch: &RecordBatch) -> Option<Self> {
        Some(Self {
            player: column(batch, "player")?,
            game: column(batch, "game")?,
            black: column(batch, "black")?,
        })
    }
}

impl SeatColumns {
    pub fn batch(seats: &[Seat]) -> Result<RecordBatch> {
        let black: Vec<_> = seats.iter().map(|seat| seat.side == Side::Black).collect();
        Ok(RecordBatch::try_from_iter([
            (
                "player",
                Arc::new(UInt32Array::from_iter_values(seats.iter().map(|seat| seat.player))) as ArrayRef,
            ),
            ("game", Arc::new(UInt32Array::from_iter_values(seats.iter().map(|seat| seat.game)))),
            ("black", Arc::new(BooleanArray::from(black))),
        ])?)
    }

    pub fn seat(&self, row: usize) -> Seat {
        let side = Side::BOTH[usize::from(self.black.value(row))];
        Seat { player: self.player.value(row), game: self.game.value(row), side }
    }
}
