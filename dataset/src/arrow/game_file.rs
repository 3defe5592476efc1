//! One file of the games table in memory, for a pass over all the games.

use arrow_array::{
    Array, ArrowPrimitiveType, BooleanArray, Int32Array, ListArray, PrimitiveArray, RecordBatch, UInt8Array,
    UInt16Array, UInt32Array, UInt64Array,
    cast::AsArray,
    types::{Int32Type, UInt16Type},
};
use chessprint_games::{Game, Header, Timestamp};

use super::{
    game_rows::{FLAG_COLUMNS, Flag},
    games::stored_time_control,
    ipc::column,
};

/// One row of the games table.
#[derive(Clone, Copy)]
pub struct GameRow<'a> {
    file: &'a GameFile,
    index: usize,
}

/// Pairs of columns are White's and Black's.
pub struct GameFile {
    /// In the whole table.
    first_row: u32,
    key: UInt64Array,
    began: UInt64Array,
    players: [UInt32Array; 2],
    ratings: [UInt16Array; 2],
    white_half_points: UInt8Array,
    base: Int32Array,
    increment: UInt32Array,
    berserk: [BooleanArray; 2],
    moves: Lists<UInt16Type>,
    clocks: Lists<Int32Type>,
    /// One for each of [`FLAG_COLUMNS`], if the dataset has them.
    flags: [Option<BooleanArray>; FLAG_COLUMNS.len()],
}

struct Lists<T: ArrowPrimitiveType> {
    lists: ListArray,
    items: PrimitiveArray<T>,
}

impl<T: ArrowPrimitiveType> Lists<T> {
    fn new(batch: &RecordBatch, name: &str) -> Option<Self> {
        let lists: ListArray = column(batch, name)?;
        Some(Self { items: lists.values().as_primitive_opt()?.clone(), lists })
    }

    fn get(&self, row: usize) -> &[T::Native] {
        let offsets = self.lists.value_offsets();
        &self.items.values()[offsets[row] as usize..offsets[row + 1] as usize]
    }
}

impl GameFile {
    /// `None` if a column is missing or of another type.
    pub(super) fn new(batch: &RecordBatch, first_row: u32) -> Option<Self> {
        Some(Self {
            first_row,
            key: column(batch, "key")?,
            began: column(batch, "began")?,
            players: [column(batch, "white")?, column(batch, "black")?],
            ratings: [column(batch, "white_elo")?, column(batch, "black_elo")?],
            white_half_points: column(batch, "white_half_points")?,
            base: column(batch, "base")?,
            increment: column(batch, "increment")?,
            berserk: [column(batch, "white_berserk")?, column(batch, "black_berserk")?],
            moves: Lists::new(batch, "moves")?,
            clocks: Lists::new(batch, "clocks")?,
            flags: FLAG_COLUMNS.map(|flag| column(batch, flag.name)),
        })
    }

    /// In order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = GameRow<'_>> {
        (0..self.key.len()).map(|index| self.row(index))
    }

    /// `index` counts from the file's first row.
    pub(super) fn row(&self, index: usize) -> GameRow<'_> {
        GameRow { file: self, index }
    }
}

impl<'a> GameRow<'a> {
    /// Its row in the whole table, its players, ratings and result.
    #[inline]
    pub fn header(self) -> Header {
        let file = self.file;
        Header {
            game: file.first_row + self.index as u32,
            players: file.players.each_ref().map(|column| self.unless_null(column).unwrap_or(Header::NONE)),
            ratings: file.ratings.each_ref().map(|column| self.unless_null(column).unwrap_or(0)),
            white_half_points: self.unless_null(&file.white_half_points).map_or(Header::NONE, u32::from),
        }
    }

    /// A hash of its id, or else of its tags and moves.
    #[inline]
    pub fn key(self) -> u64 {
        self.file.key.value(self.index)
    }

    /// When it was played.
    #[inline]
    pub fn began(self) -> Timestamp {
        bytemuck::cast(self.file.began.value(self.index))
    }

    /// Its moves and clocks.
    #[inline]
    pub fn game(self) -> Game<'a> {
        let Self { file, index } = self;
        Game {
            moves: bytemuck::cast_slice(file.moves.get(index)),
            clocks: bytemuck::cast_slice(file.clocks.get(index)),
            time_control: self
                .unless_null(&file.base)
                .map(|base| stored_time_control(base, file.increment.value(index))),
            berserk: file.berserk.each_ref().map(|column| column.value(index)),
        }
    }

    /// Those that are set.
    pub(super) fn flags(self) -> impl Iterator<Item = &'static Flag> {
        let is_set = move |column: &Option<BooleanArray>| {
            column.as_ref().is_some_and(|column| column.value(self.index))
        };
        FLAG_COLUMNS
            .iter()
            .zip(&self.file.flags)
            .filter(move |(_, column)| is_set(column))
            .map(|(flag, _)| flag)
    }

    fn unless_null<T: ArrowPrimitiveType>(self, column: &PrimitiveArray<T>) -> Option<T::Native> {
        column.is_valid(self.index).then(|| column.value(self.index))
    }
}
