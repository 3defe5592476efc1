//! The records of the merge's four sorts. Each sorts by its fields, in order.
//!
//! A game's *number* is its position among the entries of all extractions. A *seat* is one side of one game. A player
//! has a *number* in the order of appearance, a *rank* among the wanted players by name, and a *row* in the dataset.

use bytemuck::{Pod, Zeroable};
use chessprint_games::{Side, Timestamp};

/// In place of a player's number, rank or row.
pub const NO_PLAYER: u32 = u32::MAX;

/// Identifies a seat, and sorts by the game's number, with White first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct SeatId(u64);

impl SeatId {
    pub fn new(game_number: u64, side: Side) -> Self {
        Self(2 * game_number + side as u64)
    }

    pub fn game_number(self) -> u64 {
        self.0 / 2
    }

    pub fn side(self) -> Side {
        Side::BOTH[(self.0 % 2) as usize]
    }
}

/// The first sort, which brings the copies of a game together, the earliest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct GameByIdentity {
    pub identity: [u64; 2],
    pub game_number: u64,
    pub began: Timestamp,
    /// Indexed by [`Side`]. [`NO_PLAYER`] for a player who is not wanted.
    pub player_numbers: [u32; 2],
}

/// The second sort, which lists each player's games from the earliest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct SeatByPlayer {
    pub player_rank: u64,
    pub began: Timestamp,
    pub seat: SeatId,
}

/// The third sort, which puts the seats that are kept in the order of the extractions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct SeatByGame {
    pub seat: SeatId,
    /// [`NO_PLAYER`] in the record that keeps a nameless game.
    pub player_row: u32,
    /// The game's position among that player's.
    pub ordinal: u32,
}

/// The fourth sort, which is the order of the dataset's table of seats.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct SeatByRow {
    pub player_row: u32,
    pub ordinal: u32,
    pub game_row: u32,
    /// A [`Side`], as a number.
    pub side: u32,
}
