//! PGN as people and programs really write it, read in place and without allocating.
//!
//! [`Games`] finds each game and its tags, which is all that a census needs. Moves are looked at only
//! by [`RawGame::replay`].

mod ascii;
mod boundary;
mod clocks;
mod foreign;
mod games;
mod limits;
mod links;
mod main_line;
mod movetext;
mod raw_game;
mod skip;
mod tag_pair;
mod tags;
mod text_games;
mod tokens;

pub(crate) use boundary::{ends_in_result, last_split_point, starts_a_game};
pub use games::Games;
pub(crate) use games::Rows;
pub(crate) use limits::LOOKAHEAD;
pub use limits::{MAX_GAME, MAX_TAG};
pub(crate) use links::LICHESS_ID_LENGTH;
pub use movetext::Replayer;
pub(crate) use raw_game::{Defect, StoredMoves};
pub use raw_game::{RawGame, ReplayedGame};
pub use skip::{Skip, SkipReason, SkipTally};
pub(crate) use tags::Tag;
pub use tags::Tags;
pub(crate) use text_games::TextGames;
