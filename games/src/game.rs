use crate::{Clock, PackedMove, TimeControl};

/// One of a game's two colours. As a number it indexes `[white, black]` pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Moves first.
    White,
    /// Moves second.
    Black,
}

impl Side {
    /// White, then Black.
    pub const BOTH: [Self; 2] = [Self::White, Self::Black];
}

/// What happened at the board, which is all that a network may see: no names, ratings or dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Game<'a> {
    /// The main line from the usual starting position.
    pub moves: &'a [PackedMove],
    /// Empty, or the mover's clock after each move.
    pub clocks: &'a [Clock],
    /// `None` if the file does not say.
    pub time_control: Option<TimeControl>,
    /// For White and Black: whether they went berserk in a Lichess arena, giving up half their time and
    /// their increment.
    pub berserk: [bool; 2],
}

impl Game<'_> {
    /// How many moves `side` made.
    pub fn moves_by(&self, side: Side) -> usize {
        (self.moves.len() + 1 - side as usize) / 2
    }
}
