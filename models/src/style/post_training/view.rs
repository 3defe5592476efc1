//! A view is a way in which a game can be shown: with or without its opening, and with some detail of its clocks.
//! Each has its own whitening and its own weights.

use chessprint_games::ClockDetail;

use crate::style::opening::Opening;

pub const CLOCK_DETAILS: usize = ClockDetail::ALL.len();
pub const VIEWS: usize = Opening::BOTH.len() * CLOCK_DETAILS;

/// Below [`VIEWS`].
pub fn view_index(opening: Opening, clocks: ClockDetail) -> usize {
    opening as usize * CLOCK_DETAILS + clocks as usize
}
