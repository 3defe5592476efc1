//! PGN as people and programs really write it, read in place and without allocating.
//!
//! [`Games`] finds each game and its tags, which is all that a census needs. Moves are looked at only
//! by [`Record::replay`].

mod ascii;
mod boundary;
mod games;
mod movetext;
mod record;
mod skip;
mod tag_pair;
mod tags;

pub(crate) use boundary::last_seam;
pub use games::Games;
pub use movetext::Replayer;
pub use record::{Record, ReplayedGame};
pub use skip::{Reason, Skip, SkipTally};
pub use tags::Tags;

/// The longest tag value, in bytes. A game with a longer one is skipped.
pub const MAX_TAG: usize = 4 << 10;
/// The longest game, in bytes of text. A longer one is skipped.
pub const MAX_GAME: usize = 1 << 20;
/// How far past something that looks like a new game a comment's closing brace is looked for.
pub(crate) const LOOKAHEAD: usize = 64 << 10;
