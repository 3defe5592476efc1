use std::sync::Arc;

use anyhow::Result;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Int32Array, ListArray, PrimitiveArray, RecordBatch,
    UInt8Array, UInt16Array, UInt32Array, UInt64Array,
    cast::AsArray,
    types::{Int32Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type},
};
use arrow_buffer::{OffsetBuffer, ScalarBuffer};
use arrow_schema::Field;
use bytemuck::{Pod, Zeroable};
use chessprint_games::{Clock, Game, Header, Moment, Outcome, PackedMove, Side, TimeControl};

use super::{ipc::column, table::Columns};
use crate::pgn::{Record, ReplayedGame};

/// The `base` of a correspondence game, and of one with no known time control.
const CORRESPONDENCE: i32 = -1;
const UNKNOWN: i32 = -2;
const UNDECIDED: u8 = u8::MAX;

/// What is kept of a game besides its players, moves and clocks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct GameFacts {
    /// [`Record::identity`], low half first.
    pub identity: [u64; 2],
    /// When it was played.
    pub began: Moment,
    base: i32,
    increment: u32,
    /// 0 where unknown.
    pub ratings: [u16; 2],
    berserk: [u8; 2],
    white_half_points: u8,
    padding: u8,
}

impl GameFacts {
    /// The facts of a game that has been replayed.
    pub fn new(record: &Record<'_>, played: &ReplayedGame<'_>) -> Self {
        let (base, increment) = match played.game.time_control {
            Some(TimeControl::Timed { base, increment }) => {
                (i32::try_from(base).unwrap_or(i32::MAX), increment)
            }
            Some(TimeControl::Correspondence) => (CORRESPONDENCE, 0),
            None => (UNKNOWN, 0),
        };
        Self {
            identity: bytemuck::cast(record.identity(&played.game)),
            began: record.tags.moment(),
            base,
            increment,
            ratings: Side::BOTH.map(|side| record.tags.rating(side).unwrap_or(0)),
            berserk: played.game.berserk.map(u8::from),
            white_half_points: played.outcome.and_then(Outcome::half_points).unwrap_or(UNDECIDED),
            padding: 0,
        }
    }
}

/// The rows of one file of games, while they are gathered.
#[derive(Default)]
pub struct GameRows {
    facts: Vec<(GameFacts, [Option<u32>; 2])>,
    moves: Vec<u16>,
    clocks: Vec<i32>,
    /// Of each game's moves and clocks.
    lengths: Vec<[usize; 2]>,
}

impl GameRows {
    /// A file is full at this many games.
    pub const CAPACITY: usize = GameColumns::ROWS;

    /// Adds a game. `players` are rows of the players table.
    pub fn push(
        &mut self,
        facts: GameFacts,
        players: [Option<u32>; 2],
        moves: &[PackedMove],
        clocks: &[Clock],
    ) {
        if self.is_empty() {
            // Room for long games. Pages that are never written cost nothing, and growing would copy.
            self.moves.reserve(128 * Self::CAPACITY);
            self.clocks.reserve(128 * Self::CAPACITY);
        }
        self.facts.push((facts, players));
        self.moves.extend_from_slice(bytemuck::cast_slice(moves));
        self.clocks.extend_from_slice(bytemuck::cast_slice(clocks));
        self.lengths.push([moves.len(), clocks.len()]);
    }

    /// Whether no more games may be added.
    pub fn is_full(&self) -> bool {
        self.facts.len() == Self::CAPACITY
    }

    /// Whether there is no game.
    pub fn is_empty(&self) -> bool {
        self.facts.is_empty()
    }

    fn numbers<T: ArrowPrimitiveType>(
        &self,
        value: impl Fn(&GameFacts, [Option<u32>; 2]) -> Option<T::Native>,
    ) -> ArrayRef {
        Arc::new(
            self.facts.iter().map(|(facts, players)| value(facts, *players)).collect::<PrimitiveArray<T>>(),
        )
    }

    pub(super) fn into_batch(self) -> Result<RecordBatch> {
        let rating = |side: usize| {
            self.numbers::<UInt16Type>(|facts, _| Some(facts.ratings[side]).filter(|&elo| elo > 0))
        };
        let berserk = |side: usize| -> ArrayRef {
            Arc::new(BooleanArray::from(
                self.facts.iter().map(|(facts, _)| facts.berserk[side] != 0).collect::<Vec<_>>(),
            ))
        };
        let mut columns = vec![
            ("key", self.numbers::<UInt64Type>(|facts, _| Some(facts.identity[0]))),
            ("white", self.numbers::<UInt32Type>(|_, players| players[0])),
            ("black", self.numbers::<UInt32Type>(|_, players| players[1])),
            ("white_elo", rating(0)),
            ("black_elo", rating(1)),
            ("began", self.numbers::<UInt64Type>(|facts, _| Some(bytemuck::cast(facts.began)))),
            (
                "white_half_points",
                self.numbers::<UInt8Type>(|facts, _| {
                    Some(facts.white_half_points).filter(|&half| half != UNDECIDED)
                }),
            ),
            ("base", self.numbers::<Int32Type>(|facts, _| Some(facts.base).filter(|&base| base != UNKNOWN))),
            ("increment", self.numbers::<UInt32Type>(|facts, _| Some(facts.increment))),
            ("white_berserk", berserk(0)),
            ("black_berserk", berserk(1)),
        ];
        columns
            .push(("moves", list::<UInt16Type>(self.moves, self.lengths.iter().map(|lengths| lengths[0]))?));
        columns
            .push(("clocks", list::<Int32Type>(self.clocks, self.lengths.iter().map(|lengths| lengths[1]))?));
        // Nullable throughout, so that every file has the same schema.
        Ok(RecordBatch::try_from_iter_with_nullable(
            columns.into_iter().map(|(name, array)| (name, array, true)),
        )?)
    }
}

fn list<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    lengths: impl Iterator<Item = usize>,
) -> Result<ArrayRef> {
    anyhow::ensure!(
        i32::try_from(values.len()).is_ok(),
        "{} games hold over two billion moves",
        GameRows::CAPACITY
    );
    let item = Arc::new(Field::new_list_field(T::DATA_TYPE, false));
    let values = Arc::new(PrimitiveArray::<T>::new(values.into(), None));
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), values, None)?))
}

pub(super) struct GameColumns {
    key: UInt64Array,
    began: UInt64Array,
    players: [UInt32Array; 2],
    white_half_points: UInt8Array,
    base: Int32Array,
    increment: UInt32Array,
    berserk: [BooleanArray; 2],
    ratings: [UInt16Array; 2],
    moves: Lists<u16>,
    clocks: Lists<i32>,
}

struct Lists<T: arrow_buffer::ArrowNativeType> {
    offsets: OffsetBuffer<i32>,
    values: ScalarBuffer<T>,
}

impl<T: arrow_buffer::ArrowNativeType> Lists<T> {
    fn new<A: ArrowPrimitiveType<Native = T>>(lists: &ListArray) -> Option<Self> {
        Some(Self {
            offsets: lists.offsets().clone(),
            values: lists.values().as_primitive_opt::<A>()?.values().clone(),
        })
    }

    fn get(&self, row: usize) -> &[T] {
        &self.values[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

impl Columns for GameColumns {
    const TABLE: &str = "games";
    const ROWS: usize = 1 << 15;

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
            moves: Lists::new::<UInt16Type>(&column(batch, "moves")?)?,
            clocks: Lists::new::<Int32Type>(&column(batch, "clocks")?)?,
        })
    }
}

impl GameColumns {
    /// `game` is its row in the whole table.
    pub fn header(&self, row: usize, game: u32) -> Header {
        fn known<T: ArrowPrimitiveType>(column: &PrimitiveArray<T>, row: usize) -> Option<T::Native> {
            column.is_valid(row).then(|| column.value(row))
        }
        Header {
            game,
            players: self.players.each_ref().map(|players| known(players, row).unwrap_or(Header::NONE)),
            ratings: self.ratings.each_ref().map(|ratings| known(ratings, row).unwrap_or(0)),
            white_half_points: known(&self.white_half_points, row).map_or(Header::NONE, u32::from),
        }
    }

    pub fn stamp(&self, row: usize) -> (u64, Moment) {
        (self.key.value(row), bytemuck::cast(self.began.value(row)))
    }

    pub fn game(&self, row: usize) -> Game<'_> {
        let time_control = self.base.is_valid(row).then(|| match u32::try_from(self.base.value(row)) {
            Ok(base) => TimeControl::Timed { base, increment: self.increment.value(row) },
            Err(_) => TimeControl::Correspondence,
        });
        Game {
            moves: bytemuck::cast_slice(self.moves.get(row)),
            clocks: bytemuck::cast_slice(self.clocks.get(row)),
            time_control,
            berserk: self.berserk.each_ref().map(|flags| flags.value(row)),
        }
    }
}
