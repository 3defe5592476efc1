//! One player's moves in each of some games, back to back.

use chessprint_games::{ClockDetail, Windows, planes};
use rayon::prelude::*;
use serde::Deserialize;

use super::{
    HostArray, POSITIONS_PER_TASK, dense_planes, game_rows, legal_masks, move_numbers, played_moves,
};
use crate::style::compact::features::{self, CROSSES};

/// What can be asked of them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "docs/python.md explains each")]
pub enum Field {
    Planes,
    Features,
    Legal,
    Moves,
    MoveNumbers,
    Lengths,
    Clocks,
    Games,
    Seats,
    Players,
    Targets,
}

/// Some games.
pub struct Examples<'a> {
    /// With headers, if their rows are asked for.
    pub windows: &'a Windows,
    /// For each game, its player's row in the dataset.
    pub players: &'a [u32],
    /// For each game, its row in the dataset's seats.
    pub seats: &'a [u64],
    /// For each game, which of the batch's players that is.
    pub targets: &'a [u32],
    /// Whether the network is told of clocks.
    pub reads_clocks: bool,
}

impl Examples<'_> {
    /// One field of them all.
    pub fn array(&self, field: Field) -> HostArray {
        let windows = self.windows;
        match field {
            Field::Planes => self.planes(),
            Field::Features => {
                HostArray::integers(features::of_windows(windows, self.reads_clocks), &[CROSSES])
            }
            Field::Legal => legal_masks(windows.turns()),
            Field::Moves => played_moves(windows.turns()),
            Field::MoveNumbers => move_numbers(windows.turns()),
            Field::Lengths => HostArray::integers(windows.lengths().iter().copied(), &[]),
            Field::Clocks => {
                let detail =
                    |turns| if self.reads_clocks { ClockDetail::of(turns) } else { ClockDetail::Absent };
                HostArray::integers(windows.iter().map(|turns| detail(turns) as u8), &[])
            }
            Field::Games => game_rows(windows.headers()),
            Field::Seats => HostArray::integers(self.seats.iter().map(|&seat| seat as i64), &[]),
            Field::Players => HostArray::integers(self.players.iter().copied(), &[]),
            Field::Targets => HostArray::integers(self.targets.iter().copied(), &[]),
        }
    }

    fn planes(&self) -> HostArray {
        let turns = self.windows.turns().par_iter().with_min_len(POSITIONS_PER_TASK);
        let encoded: Vec<_> = turns.map(planes::encode).collect();
        if self.reads_clocks {
            return dense_planes(encoded.as_flattened(), planes::WITH_CLOCKS);
        }
        let boards: Vec<_> = encoded.iter().flat_map(|planes| &planes[..planes::BOARD]).copied().collect();
        dense_planes(&boards, planes::BOARD)
    }
}
