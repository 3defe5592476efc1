//! Some consecutive games of a source, whether it holds them as text or as rows.

use std::{ops::Range, slice};

use super::{raw_game::RawGame, text_games::TextGames};

/// A move with its clock takes about 26 bytes of PGN, so dividing by this slightly overestimates the moves.
const PGN_BYTES_PER_PLY: usize = 24;
/// A little more than the average of Lichess's games.
const PLIES_PER_GAME: usize = 72;

/// Rows that are read at once, so that a table can go column by column while its games stay in the cache.
const BLOCK_ROWS: usize = 32;

/// A table with one game in each row.
pub(crate) trait Rows: Send {
    fn row_count(&self) -> usize;

    /// Fills in empty `games` from consecutive rows.
    fn read<'a>(&'a self, first_row: usize, games: &mut [RawGame<'a>]);
}

/// An iterator over games.
///
/// ```
/// use chessprint_dataset::pgn::{Games, Replayer};
/// let mut games = Games::new(b"[White \"alder\"]\n\n1. e4 e5 1-0\n\n1. d4 *");
/// let mut replayer = Replayer::default();
/// let first = games.next().unwrap().replay(&mut replayer).unwrap();
/// assert_eq!(first.game.moves[1].to_string(), "e7e5");
/// assert_eq!(games.count(), 1);
/// ```
pub struct Games<'a>(Storage<'a>);

enum Storage<'a> {
    Text(TextGames<'a>),
    Rows { rows: &'a dyn Rows, unread: Range<usize> },
}

impl<'a> Games<'a> {
    /// The games of a whole file of PGN.
    pub fn new(text: &'a [u8]) -> Self {
        Self::in_text(TextGames::new(text))
    }

    pub(crate) fn in_text(games: TextGames<'a>) -> Self {
        Self(Storage::Text(games))
    }

    /// The games of the first `count` rows.
    pub(crate) fn in_rows(rows: &'a dyn Rows, count: usize) -> Self {
        Self(Storage::Rows { rows, unread: 0..count })
    }

    /// Lends each game to `visit`. For rows this is faster than iterating, which copies each game.
    #[inline]
    pub fn visit(&mut self, mut visit: impl FnMut(&RawGame<'a>)) {
        let Storage::Rows { rows, unread } = &mut self.0 else { return self.for_each(|game| visit(&game)) };
        let mut block: [RawGame<'a>; BLOCK_ROWS] = Default::default();
        while unread.start < unread.end {
            let games = &mut block[..unread.len().min(BLOCK_ROWS)];
            rows.read(unread.start, games);
            unread.start += games.len();
            for game in games {
                visit(game);
                game.clear();
            }
        }
    }

    /// A generous guess at the plies of the games that are still to come.
    pub fn estimated_plies(&self) -> usize {
        match &self.0 {
            Storage::Text(games) => games.remaining() / PGN_BYTES_PER_PLY,
            Storage::Rows { unread, .. } => unread.len() * PLIES_PER_GAME,
        }
    }

    /// The number of games, both those already yielded and those still to come.
    pub(crate) fn total(self) -> u64 {
        match self.0 {
            Storage::Text(games) => games.total(),
            Storage::Rows { unread, .. } => unread.end as u64,
        }
    }
}

impl<'a> Iterator for Games<'a> {
    type Item = RawGame<'a>;

    #[inline]
    fn next(&mut self) -> Option<RawGame<'a>> {
        match &mut self.0 {
            Storage::Text(games) => games.next(),
            Storage::Rows { rows, unread } => {
                let mut game = RawGame::default();
                rows.read(unread.next()?, slice::from_mut(&mut game));
                Some(game)
            }
        }
    }
}
