//! A move as a stack of 8 x 8 planes, seen from the mover's side: the input of the `thesis` networks.
//!
//! | Planes | Content |
//! |---|---|
//! | 0-12 | Before the move: own PNBRQK, the opponent's, and whether the position has occurred before |
//! | 13-25 | The same after the move |
//! | 26-33 | Own queenside and kingside castling, the opponent's, Black to move, halfmove clock / 100, zeros, ones |
//! | 34-41 | Own clock before and after, both as fractions of the allowance, the opponent's clock and its fraction, time spent, under 30 s |

use shakmaty::{Color, Role};

use crate::{Hidden, Timing, Turn};

/// How many planes a network takes if it sees no clocks.
pub const BOARD: usize = 34;
/// How many it takes if it sees them.
pub const WITH_CLOCKS: usize = 42;

// The index of each plane, or of the first of a group. Plane 32 is all zeros.
const PIECES_BEFORE: usize = 0;
const REPEATED_BEFORE: usize = 12;
const PIECES_AFTER: usize = 13;
const REPEATED_AFTER: usize = 25;
const CASTLING: usize = 26;
const BLACK_TO_MOVE: usize = 30;
const HALFMOVE_CLOCK: usize = 31;
const ONES: usize = 33;
const CLOCK_BEFORE: usize = 34;
const CLOCK_AFTER: usize = 35;
const FRACTION_BEFORE: usize = 36;
const FRACTION_AFTER: usize = 37;
const OPPONENT_CLOCK: usize = 38;
const OPPONENT_FRACTION: usize = 39;
const MOVE_TIME: usize = 40;
const LOW_TIME: usize = 41;

/// Fills a clock plane whose value is unknown. Known values are never negative.
const ABSENT: f32 = -1.0;
/// With fewer seconds than this, a player is short of time.
const LOW_TIME_SECONDS: f32 = 30.0;
/// The plane that is zero when each clock input is hidden, as in the thesis's table 4.3.
const CLOCK_INPUTS: [(Hidden, usize); 5] = [
    (Hidden::CLOCK_FRACTION_AFTER, FRACTION_AFTER),
    (Hidden::OPPONENT_CLOCK, OPPONENT_CLOCK),
    (Hidden::OPPONENT_CLOCK_FRACTION, OPPONENT_FRACTION),
    (Hidden::MOVE_TIME, MOVE_TIME),
    (Hidden::LOW_TIME, LOW_TIME),
];

/// One value on some squares, and zero on the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plane {
    /// Bit 0 is a1, and bit 1 is b1.
    pub squares: u64,
    /// On each of them.
    pub value: f32,
}

impl Plane {
    /// The same value on every square.
    fn filled(value: f32) -> Self {
        Self { squares: u64::MAX, value }
    }
}

/// All the planes. A network that sees no clocks takes the first [`BOARD`].
///
/// ```
/// use chessprint_games::{Game, PackedMove, Side, Span, Windows, notation, planes};
/// let moves = [PackedMove::new(notation::read(&Default::default(), b"e4").unwrap())];
/// let game = Game { moves: &moves, clocks: &[], time_control: None, berserk: [false; 2] };
/// let mut windows = Windows::default();
/// windows.push(&game, Side::White, Span::default())?;
/// let planes = planes::encode(&windows.turns()[0]);
/// let e2 = 1 << 12;
/// let e4 = 1 << 28;
/// assert_eq!(planes[0].squares ^ planes[13].squares, e2 | e4);
/// # Ok::<(), chessprint_games::CorruptGame>(())
/// ```
pub fn encode(turn: &Turn) -> [Plane; WITH_CLOCKS] {
    let mut planes = [Plane::filled(0.0); WITH_CLOCKS];
    write_pieces(&mut planes[PIECES_BEFORE..REPEATED_BEFORE], turn);
    planes[REPEATED_BEFORE].value = turn.repeated_before.into();
    write_pieces(&mut planes[PIECES_AFTER..REPEATED_AFTER], &turn.after());
    planes[REPEATED_AFTER].value = turn.repeated_after.into();
    for (bit, plane) in planes[CASTLING..BLACK_TO_MOVE].iter_mut().enumerate() {
        plane.value = (turn.castling >> bit & 1).into();
    }
    planes[BLACK_TO_MOVE].value = turn.black.into();
    planes[HALFMOVE_CLOCK].value = f32::from(turn.halfmove_clock) / 100.0;
    planes[ONES].value = 1.0;
    write_clocks(&mut planes, turn.timing);
    zero_hidden(&mut planes, turn.hidden);
    planes
}

/// Writes twelve planes: the mover's pawns to king, then the opponent's.
fn write_pieces(planes: &mut [Plane], turn: &Turn) {
    let mut index = 0;
    for colour in [Color::White, Color::Black] {
        for role in Role::ALL {
            planes[index] = Plane { squares: turn.pieces(colour, role).0, value: 1.0 };
            index += 1;
        }
    }
}

/// Writes the clock planes of the thesis's table 6.1.
fn write_clocks(planes: &mut [Plane; WITH_CLOCKS], timing: Timing) {
    let Timing { before, after, spent, opponent, allowance, .. } = timing;
    let low_time = if after.is_nan() { f32::NAN } else { (after < LOW_TIME_SECONDS).into() };
    let values = [
        (CLOCK_BEFORE, log_scaled(before)),
        (CLOCK_AFTER, log_scaled(after)),
        (FRACTION_BEFORE, before / allowance),
        (FRACTION_AFTER, after / allowance),
        (OPPONENT_CLOCK, log_scaled(opponent)),
        (OPPONENT_FRACTION, opponent / allowance),
        (MOVE_TIME, log_scaled(spent)),
        (LOW_TIME, low_time),
    ];
    for (index, value) in values {
        planes[index].value = if value.is_finite() { value } else { ABSENT };
    }
}

/// Brings seconds to about the size of the other planes' values.
fn log_scaled(seconds: f32) -> f32 {
    seconds.ln_1p() / 3.0
}

fn zero_hidden(planes: &mut [Plane; WITH_CLOCKS], hidden: Hidden) {
    let zeros = Plane::filled(0.0);
    if hidden.intersects(Hidden::BOARD) {
        planes[PIECES_BEFORE..BLACK_TO_MOVE].fill(zeros);
        planes[HALFMOVE_CLOCK] = zeros;
    }
    for (input, index) in CLOCK_INPUTS {
        if hidden.intersects(input) {
            planes[index] = zeros;
        }
    }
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
            (Hidden::OPPONENT_CLOCK_FRACTION, 0.25),
            (Hidden::CLOCK_FRACTION_AFTER, 0.1),
        ] {
            let pairs = encode(&turn).into_iter().zip(encode(&Turn { hidden, ..turn }));
            let changed: Vec<_> =
                pairs.filter(|(was, is)| was != is).map(|(was, is)| (was.value, is.value)).collect();
            assert_eq!(changed, [(value, 0.0)]);
        }
    }
}
