//! A game of chess, its clocks, and its encoding for the networks. No I/O happens here.
//!
//! A [`Game`] is a list of moves and clocks. Replaying it gives a [`Turn`] for each move: the position and the
//! clocks as the mover saw them. A window is a run of consecutive turns, and [`Windows`] is a batch of them,
//! which is what the networks take.
//!
//! ```
//! use chessprint_games::{Game, PackedMove, Replay, Side, Span, Windows};
//!
//! let mut replay = Replay::default();
//! let mut moves = Vec::new();
//! for text in ["e4", "c5", "Nf3"] {
//!     let packed = PackedMove::read(replay.position(), text).unwrap();
//!     replay.play(packed)?;
//!     moves.push(packed);
//! }
//! let game = Game { moves: &moves, clocks: &[], time_control: None, berserk: [false; 2] };
//!
//! let mut windows = Windows::default();
//! windows.push(&game, Side::White, Span::default())?;
//! windows.push(&game, Side::Black, Span::default())?;
//! assert_eq!(windows.lengths(), [2, 1]);
//! // Black's c7c5, seen from Black's side of the board.
//! assert_eq!(windows.turns()[2].played.to_string(), "c2c4");
//! # Ok::<(), chessprint_games::CorruptGame>(())
//! ```

mod clock;
mod date;
mod game;
mod header;
mod hidden;
mod legal_move;
mod line;
pub mod notation;
mod outcome;
mod packed_move;
pub mod planes;
mod player;
pub mod policy;
mod replay;
mod text;
mod time_control;
mod time_control_words;
mod timing;
mod turn;
mod window;

pub use clock::{Clock, ClockDetail};
pub use date::{Date, Month, Timestamp};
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
