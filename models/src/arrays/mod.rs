//! Games as plain arrays, for a network that is written in something else. docs/python.md lists the fields.
//!
//! Each task has a `Field`, and a function from some of its examples to one field's array.

pub mod moves;
pub mod outcome;
pub mod style;

use chessprint_games::{Header, Turn, planes::Plane, policy};
use chessprint_nn::SQUARES;
use rayon::prelude::*;
use shakmaty::Position;

/// The `features` of style are below this.
pub const STYLE_FEATURE_VALUES: usize = crate::style::compact::features::TABLE_ROWS;
/// The `features` of moves are below this.
pub const POSITION_FEATURE_VALUES: usize = crate::moves::features::CONTEXT_TABLE_ROWS;
/// The `move_features` of moves are below this.
pub const MOVE_FEATURE_VALUES: usize = crate::moves::features::MOVE_TABLE_ROWS;

/// In place of a class that is not known. PyTorch's `cross_entropy` ignores it.
const NO_CLASS: i64 = -100;
/// The fewest positions that are worth a thread.
const POSITIONS_PER_TASK: usize = 64;

/// A row-major array in host memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HostArray {
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// As many as the shape holds.
    pub values: Values,
}

/// The values of a [`HostArray`].
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Planes, measurements and weights.
    Float(Vec<f32>),
    /// Indices and counts.
    Integer(Vec<i64>),
    /// Masks.
    Bool(Vec<bool>),
}

impl HostArray {
    /// With as many rows of the shape `row` as `values` fill.
    fn floats(values: Vec<f32>, row: &[usize]) -> Self {
        Self { shape: shape_of(values.len(), row), values: Values::Float(values) }
    }

    /// The same for integers.
    fn integers(values: impl IntoIterator<Item = impl Into<i64>>, row: &[usize]) -> Self {
        let values: Vec<i64> = values.into_iter().map(Into::into).collect();
        Self { shape: shape_of(values.len(), row), values: Values::Integer(values) }
    }
}

impl From<chessprint_store::Array> for HostArray {
    fn from(array: chessprint_store::Array) -> Self {
        Self { shape: array.shape, values: Values::Float(array.values) }
    }
}

fn shape_of(values: usize, row: &[usize]) -> Vec<usize> {
    let rows = values / row.iter().product::<usize>();
    [&[rows], row].concat()
}

/// For each byte of a bitboard, a mask of 32 bits for each of its eight squares.
static RANK_MASKS: [[u32; 8]; 256] = {
    let mut masks = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        if (index / 8) >> (index % 8) & 1 == 1 {
            masks[index / 8][index % 8] = u32::MAX;
        }
        index += 1;
    }
    masks
};

/// (positions, `per_position`, 8, 8). This is nearly all of a batch's bytes, so each is written once, on every core.
fn dense_planes(planes: &[Plane], per_position: usize) -> HostArray {
    let boards: Vec<_> =
        planes.par_iter().with_min_len(POSITIONS_PER_TASK * per_position).map(expand).collect();
    HostArray::floats(boards.into_flattened(), &[per_position, 8, 8])
}

#[inline]
fn expand(plane: &Plane) -> [f32; SQUARES] {
    let mut squares = [0.0; SQUARES];
    for (rank, byte) in squares.chunks_exact_mut(8).zip(plane.squares.to_le_bytes()) {
        for (square, mask) in rank.iter_mut().zip(RANK_MASKS[usize::from(byte)]) {
            *square = f32::from_bits(plane.value.to_bits() & mask);
        }
    }
    squares
}

/// (turns, [`policy::MOVES`]): which moves are legal.
fn legal_masks(turns: &[Turn]) -> HostArray {
    let mut masks = vec![false; turns.len() * policy::MOVES];
    let rows = masks.par_chunks_mut(policy::MOVES).zip(turns).with_min_len(POSITIONS_PER_TASK);
    rows.for_each(|(mask, turn)| {
        for legal in turn.to_chess().map(|position| position.legal_moves()).unwrap_or_default() {
            mask[policy::index(legal)] = true;
        }
    });
    HostArray { shape: vec![turns.len(), policy::MOVES], values: Values::Bool(masks) }
}

/// (turns): the index in a flat policy of the move that was played.
fn played_moves(turns: &[Turn]) -> HostArray {
    let index = |turn: &Turn| Some(policy::index(turn.played.unpack(&turn.to_chess()?)?) as i64);
    HostArray::integers(turns.iter().map(|turn| index(turn).unwrap_or(NO_CLASS)), &[])
}

/// (turns)
fn move_numbers(turns: &[Turn]) -> HostArray {
    HostArray::integers(turns.iter().map(|turn| turn.number), &[])
}

/// (games): each game's row in its dataset.
fn game_rows(headers: &[Header]) -> HostArray {
    HostArray::integers(headers.iter().map(|header| header.game), &[])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plane_has_its_value_on_its_squares() {
        let plane = Plane { squares: 1 << 1 | 1 << 28 | 1 << 63, value: -0.5 };
        let filled: Vec<_> = (0..SQUARES).filter(|&square| expand(&plane)[square] != 0.0).collect();
        assert_eq!(filled, [1, 28, 63]);
        assert_eq!(expand(&plane)[28], -0.5);
    }
}
