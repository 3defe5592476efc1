use std::fmt;

use bytemuck::{Pod, Zeroable};
use shakmaty::{Chess, Move, Role, Square, san::SanPlus};

use crate::{legal_move, notation};

const SQUARE_MASK: u16 = 0b11_1111;
const TARGET_SHIFT: u16 = 6;
const PROMOTION_SHIFT: u16 = 12;
/// The bits of a square's number that hold its rank.
const RANK_MASK: u16 = 0b11_1000;
const FILE_MASK: u16 = 0b00_0111;

/// For each origin and target, its index among the pairs that a queen or knight could join.
static PATH_INDICES: [[u16; 64]; 64] = {
    let mut table = [[0; 64]; 64];
    let mut next_index = 0;
    let mut pair = 0;
    while pair < 64 * 64 {
        let from = pair / 64;
        let to = pair % 64;
        if is_path(from, to) {
            table[from][to] = next_index;
            next_index += 1;
        }
        pair += 1;
    }
    table
};

/// Whether a queen or knight could move between the squares with these numbers, on an empty board.
const fn is_path(from: usize, to: usize) -> bool {
    let files = (from % 8).abs_diff(to % 8);
    let ranks = (from / 8).abs_diff(to / 8);
    let is_queen_move = files == 0 || ranks == 0 || files == ranks;
    let is_knight_move = files * ranks == 2;
    from != to && (is_queen_move || is_knight_move)
}

/// A move as UCI has it, in 16 bits: origin (0-5), target (6-11) and promotion (12-14; 2 for a knight
/// to 5 for a queen). Squares count from a1 = 0 and b1 = 1, and castling is the king's two steps.
///
/// ```
/// use chessprint_games::PackedMove;
/// let start = shakmaty::Chess::default();
/// let packed = PackedMove::read(&start, "Nf3").unwrap();
/// assert_eq!(packed.to_string(), "g1f3");
/// assert_eq!(packed.mirrored().to_string(), "g8f6");
/// assert_eq!(packed.san(&start).as_deref(), Some("Nf3"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct PackedMove(u16);

impl PackedMove {
    /// Stands where there is no move, such as before the first.
    pub const NONE: Self = Self(0);
    /// How many pairs of squares a queen or knight could join.
    pub const PATHS: usize = 1792;

    /// Packs a move of standard chess.
    #[inline]
    pub fn new(played: Move) -> Self {
        let from = played.from().map_or(0, |square| square as u16);
        let to = match played {
            Move::Castle { king, rook } if rook > king => king as u16 + 2,
            Move::Castle { king, .. } => king as u16 - 2,
            _ => played.to() as u16,
        };
        let promotion = played.promotion().map_or(0, |role| role as u16);
        Self(from | to << TARGET_SHIFT | promotion << PROMOTION_SHIFT)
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
        Self(from as u16 | (to as u16) << TARGET_SHIFT)
    }

    /// The square that the piece left.
    pub fn from(self) -> Square {
        Square::new(u32::from(self.0 & SQUARE_MASK))
    }

    /// The square that it reached.
    pub fn to(self) -> Square {
        Square::new(u32::from(self.0 >> TARGET_SHIFT & SQUARE_MASK))
    }

    /// Its origin and target as one number, below [`PATHS`](Self::PATHS).
    #[inline]
    pub fn path(self) -> u16 {
        PATH_INDICES[usize::from(self.from())][usize::from(self.to())]
    }

    /// What a pawn became.
    pub fn promotion(self) -> Option<Role> {
        Role::try_from(self.0 >> PROMOTION_SHIFT).ok()
    }

    /// The same move with the ranks reversed.
    pub fn mirrored(self) -> Self {
        if self == Self::NONE { self } else { Self(self.0 ^ (RANK_MASK | RANK_MASK << TARGET_SHIFT)) }
    }

    /// The same move with the files reversed.
    pub fn flipped(self) -> Self {
        if self == Self::NONE { self } else { Self(self.0 ^ (FILE_MASK | FILE_MASK << TARGET_SHIFT)) }
    }

    /// The move that this stands for in `position`, if it is legal there.
    #[inline]
    pub fn unpack(self, position: &Chess) -> Option<Move> {
        legal_move::between_squares(position, self.from(), self.to(), self.promotion())
    }
}

impl fmt::Display for PackedMove {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.from(), self.to())?;
        if let Some(role) = self.promotion() {
            write!(f, "{}", role.char())?;
        }
        Ok(())
    }
}
