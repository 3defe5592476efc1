//! A game of chess, its clocks, and its encoding for the networks. No I/O happens here.

mod clock;
mod date;
mod game;
mod hidden;
pub mod notation;
mod outcome;
mod packed_move;
pub mod planes;
mod player;
mod time_control;
mod turn;
mod window;

pub use clock::{Clock, ClockDetail};
pub use date::{Date, Moment, Month};
pub use game::{Game, Side};
pub use hidden::Hidden;
pub use outcome::Outcome;
pub use packed_move::PackedMove;
pub use player::PlayerId;
pub use time_control::{Speed, TimeControl};
pub use turn::{Timing, Turn};
pub use window::{CorruptGame, Span, Windows};
