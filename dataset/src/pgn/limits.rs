//! Limits that bound the memory and the time that one game can cost.

/// The longest tag value, in bytes. A game with a longer one is skipped.
pub const MAX_TAG: usize = 4 << 10;
/// The longest game, in bytes of text. A longer one is skipped.
pub const MAX_GAME: usize = 1 << 20;
/// How many bytes past something that looks like a new game a comment's closing brace is looked for.
pub(crate) const LOOKAHEAD: usize = 64 << 10;
