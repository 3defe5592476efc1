//! Reading the files of the games table.

use anyhow::Result;
use arrow_array::types::{Int32Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type};
use chessprint_games::{Clock, Game, Header, PackedMove, TimeControl, Timestamp};

use super::{
    stored_columns::{BitColumn, DecodedFile, ListColumn, NumberColumn, Row},
    table::Columns,
};

/// A game that has been read from a dataset. Its fields are those of a [`Game`].
#[derive(Debug, PartialEq)]
pub struct StoredGame {
    /// The main line.
    pub moves: Vec<PackedMove>,
    /// Empty, or the mover's clock after each move.
    pub clocks: Vec<Clock>,
    time_control: Option<TimeControl>,
    berserk: [bool; 2],
}

impl StoredGame {
    /// Borrows it.
    pub fn as_game(&self) -> Game<'_> {
        Game {
            moves: &self.moves,
            clocks: &self.clocks,
            time_control: self.time_control,
            berserk: self.berserk,
        }
    }
}

/// Pairs of columns are White's and Black's.
pub(super) struct GameColumns {
    key: NumberColumn<u64>,
    began: NumberColumn<u64>,
    players: [NumberColumn<u32>; 2],
    white_half_points: NumberColumn<u8>,
    base: NumberColumn<i32>,
    increment: NumberColumn<u32>,
    berserk: [BitColumn; 2],
    ratings: [NumberColumn<u16>; 2],
    moves: ListColumn<PackedMove>,
    clocks: ListColumn<Clock>,
}

impl Columns for GameColumns {
    const TABLE_NAME: &str = "games";
    const ROWS_PER_FILE: usize = 1 << 15;

    fn from_file(file: &DecodedFile) -> Option<Self> {
        Some(Self {
            key: file.numbers::<UInt64Type>("key")?,
            began: file.numbers::<UInt64Type>("began")?,
            players: [file.numbers::<UInt32Type>("white")?, file.numbers::<UInt32Type>("black")?],
            white_half_points: file.numbers::<UInt8Type>("white_half_points")?,
            base: file.numbers::<Int32Type>("base")?,
            increment: file.numbers::<UInt32Type>("increment")?,
            berserk: [file.bits("white_berserk")?, file.bits("black_berserk")?],
            ratings: [file.numbers::<UInt16Type>("white_elo")?, file.numbers::<UInt16Type>("black_elo")?],
            moves: file.lists::<UInt16Type, _>("moves")?,
            clocks: file.lists::<Int32Type, _>("clocks")?,
        })
    }
}

impl GameColumns {
    /// `game` is its row in the whole table.
    pub fn header(&self, row: Row<'_>, game: u32) -> Result<Header> {
        let white_half_points = self.white_half_points.get_unless_null(row)?.map_or(Header::NONE, u32::from);
        let mut header = Header { game, players: [Header::NONE; 2], ratings: [0; 2], white_half_points };
        for side in 0..2 {
            header.players[side] = self.players[side].get_unless_null(row)?.unwrap_or(Header::NONE);
            header.ratings[side] = self.ratings[side].get_unless_null(row)?.unwrap_or(0);
        }
        Ok(header)
    }

    pub fn key(&self, row: Row<'_>) -> Result<u64> {
        self.key.get(row)
    }

    pub fn began(&self, row: Row<'_>) -> Result<Timestamp> {
        Ok(bytemuck::cast(self.began.get(row)?))
    }

    pub fn game(&self, row: Row<'_>) -> Result<StoredGame> {
        let [white_berserk, black_berserk] = &self.berserk;
        Ok(StoredGame {
            moves: self.moves.get(row)?,
            clocks: self.clocks.get(row)?,
            time_control: self.time_control(row)?,
            berserk: [white_berserk.get(row)?, black_berserk.get(row)?],
        })
    }

    fn time_control(&self, row: Row<'_>) -> Result<Option<TimeControl>> {
        let Some(base) = self.base.get_unless_null(row)? else { return Ok(None) };
        Ok(Some(stored_time_control(base, self.increment.get(row)?)))
    }
}

/// A negative base stands for correspondence.
pub(super) fn stored_time_control(base: i32, increment: u32) -> TimeControl {
    u32::try_from(base).map_or(TimeControl::Correspondence, |base| TimeControl::Timed { base, increment })
}
