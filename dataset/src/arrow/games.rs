//! Reading the files of the games table.

use arrow_array::{
    Array, ArrowPrimitiveType, BooleanArray, Int32Array, ListArray, PrimitiveArray, RecordBatch, UInt8Array,
    UInt16Array, UInt32Array, UInt64Array,
    cast::AsArray,
    types::{Int32Type, UInt16Type},
};
use arrow_buffer::{ArrowNativeType, OffsetBuffer, ScalarBuffer};
use chessprint_games::{Game, Header, TimeControl, Timestamp};

use super::{ipc::column, table::Columns};

/// Pairs of columns are White's and Black's.
pub(super) struct GameColumns {
    key: UInt64Array,
    began: UInt64Array,
    players: [UInt32Array; 2],
    white_half_points: UInt8Array,
    base: Int32Array,
    increment: UInt32Array,
    berserk: [BooleanArray; 2],
    ratings: [UInt16Array; 2],
    moves: ListColumn<u16>,
    clocks: ListColumn<i32>,
}

/// A column of lists of numbers, from which a row is borrowed as a slice.
struct ListColumn<T: ArrowNativeType> {
    offsets: OffsetBuffer<i32>,
    values: ScalarBuffer<T>,
}

impl<T: ArrowNativeType> ListColumn<T> {
    fn new<A: ArrowPrimitiveType<Native = T>>(lists: &ListArray) -> Option<Self> {
        let values = lists.values().as_primitive_opt::<A>()?;
        Some(Self { offsets: lists.offsets().clone(), values: values.values().clone() })
    }

    fn get(&self, row: usize) -> &[T] {
        &self.values[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

impl Columns for GameColumns {
    const TABLE_NAME: &str = "games";
    const ROWS_PER_FILE: usize = 1 << 15;

    fn from_batch(batch: &RecordBatch) -> Option<Self> {
        Some(Self {
            key: column(batch, "key")?,
            began: column(batch, "began")?,
            players: [column(batch, "white")?, column(batch, "black")?],
            white_half_points: column(batch, "white_half_points")?,
            base: column(batch, "base")?,
            increment: column(batch, "increment")?,
            berserk: [column(batch, "white_berserk")?, column(batch, "black_berserk")?],
            ratings: [column(batch, "white_elo")?, column(batch, "black_elo")?],
            moves: ListColumn::new::<UInt16Type>(&column(batch, "moves")?)?,
            clocks: ListColumn::new::<Int32Type>(&column(batch, "clocks")?)?,
        })
    }
}

impl GameColumns {
    /// `game` is its row in the whole table.
    pub fn header(&self, row: usize, game: u32) -> Header {
        Header {
            game,
            players: self.players.each_ref().map(|players| non_null(players, row).unwrap_or(Header::NONE)),
            ratings: self.ratings.each_ref().map(|ratings| non_null(ratings, row).unwrap_or(0)),
            white_half_points: non_null(&self.white_half_points, row).map_or(Header::NONE, u32::from),
        }
    }

    pub fn key(&self, row: usize) -> u64 {
        self.key.value(row)
    }

    pub fn began(&self, row: usize) -> Timestamp {
        bytemuck::cast(self.began.value(row))
    }

    pub fn game(&self, row: usize) -> Game<'_> {
        Game {
            moves: bytemuck::cast_slice(self.moves.get(row)),
            clocks: bytemuck::cast_slice(self.clocks.get(row)),
            time_control: self.time_control(row),
            berserk: self.berserk.each_ref().map(|flags| flags.value(row)),
        }
    }

    fn time_control(&self, row: usize) -> Option<TimeControl> {
        let base = non_null(&self.base, row)?;
        // A negative base stands for correspondence.
        let Ok(base) = u32::try_from(base) else { return Some(TimeControl::Correspondence) };
        Some(TimeControl::Timed { base, increment: self.increment.value(row) })
    }
}

fn non_null<T: ArrowPrimitiveType>(column: &PrimitiveArray<T>, row: usize) -> Option<T::Native> {
    column.is_valid(row).then(|| column.value(row))
}
