//! PGN as people and programs really write it, read in place and without allocating.
//!
//! [`Games`] finds each game and its tags, which is all that a census needs. Moves are looked at only
//! by [`RawGame::replay`].

mod ascii;
mod boundary;
mod clocks;
mod games;
mod limits;
mod main_line;
mod movetext;
mod raw_game;
mod skip;
mod tag_pair;
mod tags;
mod tokens;

pub(crate) use boundary::last_split_point;
pub use games::Games;
pub(crate) use limits::LOOKAHEAD;
pub use limits::{MAX_GAME, MAX_TAG};
pub use movetext::Replayer;
pub use raw_game::{RawGame, ReplayedGame};
pub use skip::{Skip, SkipReason, SkipTally};
pub use tags::Tags;
