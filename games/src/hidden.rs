use std::ops::BitOr;

use bytemuck::{Pod, Zeroable};

/// A set of inputs that are masked in an ablation, to measure what they are worth to a network.
///
/// ```
/// use chessprint_games::Hidden;
/// assert!((Hidden::BOARD | Hidden::MOVE_TIME).intersects(Hidden::BOARD));
/// assert!(!Hidden::NOTHING.intersects(Hidden::BOARD));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Hidden(u8);

impl Hidden {
    /// No ablation, as in training and inference.
    pub const NOTHING: Self = Self(0);
    /// The position and the move, but not its number or colour.
    pub const BOARD: Self = Self(1);
    /// Whether the mover is short of time.
    pub const LOW_TIME: Self = Self(1 << 1);
    /// The time spent on the move.
    pub const MOVE_TIME: Self = Self(1 << 2);
    /// The opponent's clock in seconds.
    pub const OPPONENT_CLOCK: Self = Self(1 << 3);
    /// The opponent's clock as a fraction of the [allowance](crate::TimeControl::allowance).
    pub const OPPONENT_CLOCK_FRACTION: Self = Self(1 << 4);
    /// The mover's clock after the move, as a fraction of the allowance.
    pub const CLOCK_FRACTION_AFTER: Self = Self(1 << 5);

    /// Whether any of `inputs` is hidden.
    pub fn intersects(self, inputs: Self) -> bool {
        self.0 & inputs.0 != 0
    }
}

impl BitOr for Hidden {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
