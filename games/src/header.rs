use bytemuck::{Pod, Zeroable};

use crate::Side;

/// What a dataset knows of a game besides its moves. These 20 bytes are also the wire format, little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// Its row among the games.
    pub game: u32,
    /// White's and Black's rows among the players, or [`Header::NONE`].
    pub players: [u32; 2],
    /// White's and Black's; 0 where unknown.
    pub ratings: [u16; 2],
    /// White's score, from 0 for a loss to 2 for a win, or [`Header::NONE`].
    pub white_half_points: u32,
}

impl Header {
    /// Stands for what is not known.
    pub const NONE: u32 = u32::MAX;
    /// The header of a game that is in no dataset.
    pub const UNKNOWN: Self =
        Self { game: Self::NONE, players: [Self::NONE; 2], ratings: [0; 2], white_half_points: Self::NONE };

    /// That side's rating, then the opponent's.
    pub fn ratings_for(&self, side: Side) -> [u16; 2] {
        [self.ratings[side as usize], self.ratings[1 - side as usize]]
    }

    /// The result for that side as a class label: 0 won, 1 drawn, 2 lost. `None` if it is unknown.
    pub fn class_for(&self, side: Side) -> Option<u32> {
        let black_half_points = 2_u32.checked_sub(self.white_half_points)?;
        // The label equals the opponent's score.
        match side {
            Side::White => Some(black_half_points),
            Side::Black => Some(self.white_half_points),
        }
    }
}
