//! Building the files of the games table.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, ListArray, PrimitiveArray, RecordBatch,
    types::{Int32Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type},
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use bytemuck::{Pod, Zeroable};
use chessprint_games::{Clock, Outcome, PackedMove, Side, TimeControl, Timestamp};

use super::{games::GameColumns, table::Columns};
use crate::pgn::{RawGame, ReplayedGame, Tag};

/// The `base` of a correspondence game.
const CORRESPONDENCE_BASE: i32 = -1;
/// The `base` of a game with no known time control.
const UNKNOWN_BASE: i32 = -2;
/// The `white_half_points` of a game with no result.
const UNDECIDED: u8 = u8::MAX;
/// Room is reserved as if every game had this many plies.
const RESERVED_PLIES: usize = 128;

/// A column of booleans that another selection from the dataset needs.
pub(super) struct Flag {
    pub name: &'static str,
    bit: u8,
    /// How PGN says that it is set.
    pub tag: Tag,
    pub value: &'static [u8],
}

const CASUAL: u8 = 1;
/// By [`Side`].
const BOT: [u8; 2] = [2, 4];
/// A dataset has them only if it needs them, so that one of rated games between people is as in format version 1.
pub(super) const FLAG_COLUMNS: [Flag; 3] = [
    Flag { name: "casual", bit: CASUAL, tag: Tag::Event, value: b"Casual game" },
    Flag { name: "white_bot", bit: BOT[0], tag: Tag::WhiteTitle, value: b"BOT" },
    Flag { name: "black_bot", bit: BOT[1], tag: Tag::BlackTitle, value: b"BOT" },
];

/// What is kept of a game besides its players, moves and clocks. Pairs are indexed by [`Side`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct GameMetadata {
    /// [`RawGame::identity`], low half first.
    pub identity: [u64; 2],
    /// When it was played.
    pub began: Timestamp,
    /// The time control, in seconds.
    base: i32,
    increment: u32,
    /// 0 where unknown.
    pub ratings: [u16; 2],
    /// 0 or 1, since `bool` is not `Pod`.
    berserk: [u8; 2],
    white_half_points: u8,
    /// The bits of [`FLAG_COLUMNS`].
    flags: u8,
}

impl GameMetadata {
    /// The facts of a game that has been replayed.
    pub fn new(record: &RawGame<'_>, replayed: &ReplayedGame<'_>) -> Self {
        let time_control = replayed.game.time_control;
        let mut flags = if record.tags.is_casual() { CASUAL } else { 0 };
        for side in Side::BOTH {
            if record.tags.is_bot(side) {
                flags |= BOT[side as usize];
            }
        }
        Self {
            identity: bytemuck::cast(record.identity(&replayed.game)),
            began: record.tags.moment(),
            base: match time_control {
                Some(TimeControl::Timed { base, .. }) => i32::try_from(base).unwrap_or(i32::MAX),
                Some(TimeControl::Correspondence) => CORRESPONDENCE_BASE,
                None => UNKNOWN_BASE,
            },
            increment: match time_control {
                Some(TimeControl::Timed { increment, .. }) => increment,
                Some(TimeControl::Correspondence) | None => 0,
            },
            ratings: Side::BOTH.map(|side| record.tags.rating(side).unwrap_or(0)),
            berserk: replayed.game.berserk.map(u8::from),
            white_half_points: replayed.outcome.and_then(Outcome::half_points).unwrap_or(UNDECIDED),
            flags,
        }
    }

    /// Whether the game is casual, or a bot plays a side that is stored with its name. `is_named` is by [`Side`].
    pub fn needs_flags(&self, is_named: [bool; 2]) -> bool {
        self.flags & CASUAL != 0
            || BOT.into_iter().zip(is_named).any(|(bit, is_named)| is_named && self.flags & bit != 0)
    }

    /// Whether it comes from a dataset, which keeps only the low half of an identity.
    pub fn has_half_identity(&self) -> bool {
        self.identity[1] == 0
    }
}

/// The rows of one file of games, while they are gathered.
pub struct GameRows {
    has_flags: bool,
    rows: Vec<Row>,
    /// Those of all the games, end to end.
    moves: Vec<u16>,
    clocks: Vec<i32>,
}

struct Row {
    facts: GameMetadata,
    /// Rows of the players table, indexed by [`Side`].
    players: [Option<u32>; 2],
    move_count: usize,
    clock_count: usize,
}

impl GameRows {
    /// A file is full at this many games.
    pub const CAPACITY: usize = GameColumns::ROWS_PER_FILE;

    /// An empty file. `has_flags` is whether any game of the dataset [needs them](GameMetadata::needs_flags).
    pub fn new(has_flags: bool) -> Self {
        Self { has_flags, rows: Vec::new(), moves: Vec::new(), clocks: Vec::new() }
    }

    /// Adds a game. `players` are White's and Black's rows in the players table.
    pub fn push(
        &mut self,
        mut facts: GameMetadata,
        players: [Option<u32>; 2],
        moves: &[PackedMove],
        clocks: &[Clock],
    ) {
        if self.is_empty() {
            // Room for long games. Pages that are never written cost nothing, and growing would copy.
            self.moves.reserve(RESERVED_PLIES * Self::CAPACITY);
            self.clocks.reserve(RESERVED_PLIES * Self::CAPACITY);
        }
        for (player, bit) in players.iter().zip(BOT) {
            if player.is_none() {
                facts.flags &= !bit;
            }
        }
        self.rows.push(Row { facts, players, move_count: moves.len(), clock_count: clocks.len() });
        self.moves.extend_from_slice(bytemuck::cast_slice(moves));
        self.clocks.extend_from_slice(bytemuck::cast_slice(clocks));
    }

    /// Whether no more games may be added.
    pub fn is_full(&self) -> bool {
        self.rows.len() == Self::CAPACITY
    }

    /// Whether there is no game.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(super) fn into_batch(self) -> Result<RecordBatch> {
        let rows = &self.rows;
        let mut columns = vec![
            ("key", number_column::<UInt64Type>(rows, |row| Some(row.facts.identity[0]))),
            ("white", player_column(rows, Side::White)),
            ("black", player_column(rows, Side::Black)),
            ("white_elo", rating_column(rows, Side::White)),
            ("black_elo", rating_column(rows, Side::Black)),
            ("began", number_column::<UInt64Type>(rows, |row| Some(bytemuck::cast(row.facts.began)))),
            (
                "white_half_points",
                number_column::<UInt8Type>(rows, |row| null_if(row.facts.white_half_points, UNDECIDED)),
            ),
            ("base", number_column::<Int32Type>(rows, |row| null_if(row.facts.base, UNKNOWN_BASE))),
            ("increment", number_column::<UInt32Type>(rows, |row| Some(row.facts.increment))),
            ("white_berserk", berserk_column(rows, Side::White)),
            ("black_berserk", berserk_column(rows, Side::Black)),
            ("moves", list_column::<UInt16Type>(self.moves, rows.iter().map(|row| row.move_count))?),
            ("clocks", list_column::<Int32Type>(self.clocks, rows.iter().map(|row| row.clock_count))?),
        ];
        if self.has_flags {
            for flag in FLAG_COLUMNS {
                columns.push((flag.name, boolean_column(rows, |row| row.facts.flags & flag.bit != 0)));
            }
        }
        // Nullable throughout, so that every file has the same schema.
        let nullable_columns = columns.into_iter().map(|(name, array)| (name, array, true));
        Ok(RecordBatch::try_from_iter_with_nullable(nullable_columns)?)
    }
}

fn null_if<T: PartialEq>(value: T, placeholder: T) -> Option<T> {
    (value != placeholder).then_some(value)
}

fn number_column<T: ArrowPrimitiveType>(rows: &[Row], value: impl Fn(&Row) -> Option<T::Native>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<PrimitiveArray<T>>())
}

fn player_column(rows: &[Row], side: Side) -> ArrayRef {
    number_column::<UInt32Type>(rows, |row| row.players[side as usize])
}

fn rating_column(rows: &[Row], side: Side) -> ArrayRef {
    number_column::<UInt16Type>(rows, |row| null_if(row.facts.ratings[side as usize], 0))
}

fn berserk_column(rows: &[Row], side: Side) -> ArrayRef {
    boolean_column(rows, |row| row.facts.berserk[side as usize] != 0)
}

fn boolean_column(rows: &[Row], value: impl Fn(&Row) -> bool) -> ArrayRef {
    Arc::new(BooleanArray::from(rows.iter().map(value).collect::<Vec<_>>()))
}

/// A column of lists with these `lengths`, whose items lie end to end in `values`.
fn list_column<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    lengths: impl Iterator<Item = usize>,
) -> Result<ArrayRef> {
    ensure!(i32::try_from(values.len()).is_ok(), "{} games hold over two billion moves", GameRows::CAPACITY);
    let item = Arc::new(Field::new_list_field(T::DATA_TYPE, false));
    let values = Arc::new(PrimitiveArray::<T>::new(values.into(), None));
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), values, None)?))
}
