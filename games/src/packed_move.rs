use std::fmt;

use bytemuck::{Pod, Zeroable};
use shakmaty::{Chess, Move, Role, Square, san::SanPlus};

use crate::notation;

/// For each origin and target, its place among the pairs that a queen or knight could join.
static PATH_INDICES: [[u16; 64]; 64] = {
    let (mut table, mut next, mut pair) = ([[0; 64]; 64], 0, 0_usize);
    while pair < 64 * 64 {
        let (from, to) = (pair / 64, pair % 64);
        let (files, ranks) = ((from % 8).abs_diff(to % 8), (from / 8).abs_diff(to / 8));
        if from != to && (files == 0 || ranks == 0 || files == ranks || files * ranks == 2) {
            table[from][to] = next;
            next += 1;
        }
        pair += 1;
    }
    table
};

/// A move as UCI has it, in 16 bits: origin (0-5), target (6-11) and promotion (12-14; 2 for a knight
/// to 5 for a queen). Squares count from a1 = 0 and b1 = 1, and castling is the king's two steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct PackedMove(u16);

impl PackedMove {
    /// Stands where there is no move, such as before the first.
    pub const NONE: Self = Self(0);
    /// The pairs of squares that a queen or knight could join.
    pub const PATHS: usize = 1792;

    /// Packs a move of standard chess.
    #[inline]
    pub fn new(played: Move) -> Self {
        let (from, to) = match played {
            Move::Castle { king, rook } => {
                (king as u16, if rook > king { king as u16 + 2 } else { king as u16 - 2 })
            }
            _ => (played.from().map_or(0, |square| square as u16), played.to() as u16),
        };
        Self(from | to << 6 | played.promotion().map_or(0, |role| role as u16) << 12)
    }

    /// The legal move that `text` names in any notation.
    pub fn read(position: &Chess, text: &str) -> Option<Self> {
        notation::read(position, text.as_bytes()).map(Self::new)
    }

    /// As PGN writes it, if it is legal in `position`.
    pub fn san(self, position: &Chess) -> Option<String> {
        self.unpack(position).map(|played| SanPlus::from_move(position.clone(), played).to_string())
    }

    /// A move that promotes nothing.
    pub(crate) fn between(from: Square, to: Square) -> Self {
        Self(from as u16 | (to as u16) << 6)
    }

    /// The square that the piece left.
    pub fn from(self) -> Square {
        Square::new(u32::from(self.0 & 63))
    }

    /// The square that it reached.
    pub fn to(self) -> Square {
        Square::new(u32::from(self.0 >> 6 & 63))
    }

    /// Its origin and target as one number, below [`PATHS`](Self::PATHS).
    #[inline]
    pub fn path(self) -> u16 {
        PATH_INDICES[usize::from(self.from())][usize::from(self.to())]
    }

    /// What a pawn became.
    pub fn promotion(self) -> Option<Role> {
        Role::try_from(self.0 >> 12).ok()
    }

    /// The same move with the ranks reversed.
    pub fn mirrored(self) -> Self {
        if self == Self::NONE { self } else { Self(self.0 ^ (56 | 56 << 6)) }
    }

    /// The move that this stands for in `position`, if it is legal there.
    #[inline]
    pub fn unpack(self, position: &Chess) -> Option<Move> {
        notation::between_squares(position, self.from(), self.to(), self.promotion())
    }
}

impl fmt::Display for PackedMove {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.from(), self.to())?;
        self.promotion().map_or(Ok(()), |role| write!(f, "{}", role.char()))
    }
}
