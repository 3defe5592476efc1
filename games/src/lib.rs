//! A game of chess, its clocks, and its encoding for the networks. No I/O happens here.

mod clock;
mod date;
mod game;
mod header;
mod hidden;
mod legal_move;
pub mod notation;
mod outcome;
mod packed_move;
pub mod planes;
mod player;
pub mod policy;
mod replay;
mod time_control;
mod timing;
mod turn;
mod window;

pub use clock::{Clock, ClockDetail};
pub use date::{Date, Moment, Month};
pub use game::{Game, Side};
pub use header::Header;
pub use hidden::Hidden;
pub use outcome::Outcome;
pub use packed_move::PackedMove;
pub use player::PlayerId;
pub use replay::{CorruptGame, Replay};
pub use time_control::{Speed, TimeControl};
pub use timing::Timing;
pub use turn::Turn;
pub use window::{Span, Windows};
