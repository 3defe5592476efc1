//! A move as the thesis's stack of 8 x 8 planes, seen from the mover's side.
//!
//! | Planes | Content |
//! |---|---|
//! | 0-12 | Before the move: own PNBRQK, the opponent's, and whether the position has occurred before |
//! | 13-25 | The same after the move |
//! | 26-33 | Own queenside and kingside castling, the opponent's, Black to move, halfmove clock / 100, zeros, ones |
//! | 34-41 | Own clock before and after, the same as shares, the opponent's clock and share, time spent, under 30 s |

use std::ops::Range;

use shakmaty::{Color, Role};

use crate::{Hidden, Timing, Turn};

/// The planes of a network that sees no clocks.
pub const BOARD: usize = 34;
/// The planes of one that does.
pub const WITH_CLOCKS: usize = 42;
/// Fills a clock plane whose value is unknown. Known values are never negative.
const ABSENT: f32 = -1.0;
/// The planes that are zero when an input is hidden, as in the thesis's table 4.3.
const HIDDEN: [(Hidden, Range<usize>); 7] = [
    (Hidden::BOARD, 0..30),
    (Hidden::BOARD, 31..32),
    (Hidden::SHARE_AFTER, 37..38),
    (Hidden::OPPONENT_CLOCK, 38..39),
    (Hidden::OPPONENT_SHARE, 39..40),
    (Hidden::MOVE_TIME, 40..41),
    (Hidden::LOW_TIME, 41..42),
];

/// One value on some squares, and zero on the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plane {
    /// Bit 0 is a1, and bit 1 is b1.
    pub squares: u64,
    /// On each of them.
    pub value: f32,
}

/// All the planes. A network that sees no clocks takes the first [`BOARD`].
///
/// ```
/// use chessprint_games::{Game, PackedMove, Side, Span, Windows, notation, planes};
/// let moves = [PackedMove::new(notation::read(&Default::default(), b"e4").unwrap())];
/// let mut windows = Windows::default();
/// windows.push(&Game { moves: &moves, clocks: &[], time_control: None, berserk: [false; 2] }, Side::White, Span::default())?;
/// let planes = planes::encode(&windows.turns()[0]);
/// let (e2, e4) = (1 << 12, 1 << 28);
/// assert_eq!(planes[0].squares ^ planes[13].squares, e2 | e4);
/// # Ok::<(), chessprint_games::CorruptGame>(())
/// ```
pub fn encode(turn: &Turn) -> [Plane; WITH_CLOCKS] {
    let mut uniform = [0.0; WITH_CLOCKS];
    (uniform[12], uniform[25]) = (turn.repeated_before.into(), turn.repeated_after.into());
    for right in 0..4 {
        uniform[26 + right] = (turn.castling >> right & 1).into();
    }
    (uniform[30], uniform[31], uniform[33]) =
        (turn.black.into(), f32::from(turn.halfmove_clock) / 100.0, 1.0);
    uniform[BOARD..].copy_from_slice(&clocks(turn.timing));

    let mut planes = uniform.map(|value| Plane { squares: u64::MAX, value });
    for (first, board) in [(0, turn), (13, &turn.after())] {
        let pieces = [Color::White, Color::Black]
            .into_iter()
            .flat_map(|colour| Role::ALL.map(|role| board.pieces(colour, role)));
        for (plane, squares) in planes[first..].iter_mut().zip(pieces) {
            *plane = Plane { squares: squares.0, value: 1.0 };
        }
    }
    for (_, hidden) in HIDDEN.into_iter().filter(|&(input, _)| turn.hidden.meets(input)) {
        planes[hidden].fill(Plane { squares: u64::MAX, value: 0.0 });
    }
    planes
}

/// The thesis's table 6.1. Seconds are scaled to about the size of the other planes.
fn clocks(Timing { before, after, spent, opponent, allowance, .. }: Timing) -> [f32; 8] {
    let scaled = |seconds: f32| seconds.ln_1p() / 3.0;
    let low_time = if after.is_nan() { f32::NAN } else { (after < 30.0).into() };
    [
        scaled(before),
        scaled(after),
        before / allowance,
        after / allowance,
        scaled(opponent),
        opponent / allowance,
        scaled(spent),
        low_time,
    ]
    .map(|value| if value.is_finite() { value } else { ABSENT })
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn a_hidden_clock_input_zeroes_its_own_plane_alone() {
        let timing = Timing {
            before: 25.0,
            after: 20.0,
            spent: 7.0,
            opponent: 50.0,
            opponent_spent: 1.0,
            allowance: 200.0,
        };
        let turn = Turn { timing, ..Turn::zeroed() };
        let scaled = |seconds: f32| seconds.ln_1p() / 3.0;
        for (hidden, value) in [
            (Hidden::LOW_TIME, 1.0),
            (Hidden::MOVE_TIME, scaled(7.0)),
            (Hidden::OPPONENT_CLOCK, scaled(50.0)),
            (Hidden::OPPONENT_SHARE, 0.25),
            (Hidden::SHARE_AFTER, 0.1),
        ] {
            let pairs = encode(&turn).into_iter().zip(encode(&Turn { hidden, ..turn }));
            let changed: Vec<_> =
                pairs.filter(|(was, is)| was != is).map(|(was, is)| (was.value, is.value)).collect();
            assert_eq!(changed, [(value, 0.0)]);
        }
    }
}
