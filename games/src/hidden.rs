use std::ops::BitOr;

use bytemuck::{Pod, Zeroable};

/// The inputs that a network must do without, to measure what they are worth.
///
/// ```
/// use chessprint_games::Hidden;
/// assert!((Hidden::BOARD | Hidden::MOVE_TIME).meets(Hidden::BOARD));
/// assert!(!Hidden::NOTHING.meets(Hidden::BOARD));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Hidden(u8);

impl Hidden {
    /// As in training and in use.
    pub const NOTHING: Self = Self(0);
    /// The position and the move, but not its number or colour.
    pub const BOARD: Self = Self(1);
    /// Whether the mover is short of time.
    pub const LOW_TIME: Self = Self(2);
    /// The time spent on the move.
    pub const MOVE_TIME: Self = Self(4);
    /// The opponent's clock in seconds.
    pub const OPPONENT_CLOCK: Self = Self(8);
    /// The same as a share of the game's time.
    pub const OPPONENT_SHARE: Self = Self(16);
    /// The mover's clock after the move, as a share of the game's time.
    pub const SHARE_AFTER: Self = Self(32);

    /// Whether any of `inputs` is hidden.
    pub fn meets(self, inputs: Self) -> bool {
        self.0 & inputs.0 != 0
    }
}

impl BitOr for Hidden {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
