//! The first plies of a player's games. A gallery stores them, and a repertoire is built from them.

use chessprint_games::{Game, Side};
use serde::{Deserialize, Serialize};

/// The plies of each game that are kept.
pub const LINE_PLIES: usize = 30;
/// Older games are too old to matter.
pub const MAX_GAMES: usize = 200;
/// Set in the word that starts a line, whose lowest bit is then the player's side. No move has this bit.
const LINE_START: u16 = 1 << 15;

/// A line for each game, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OpeningLines {
    /// Each line is a word with [`LINE_START`], and then its packed moves.
    pub words: Vec<u16>,
}

/// The start of one game.
pub struct OpeningLine<'a> {
    /// The player's, as `Side as usize`.
    pub side: usize,
    /// Both sides' moves, packed.
    pub moves: &'a [u16],
}

impl OpeningLines {
    /// The line of one game, for the player of `side`.
    pub fn of(game: &Game<'_>, side: Side) -> Self {
        let moves = bytemuck::cast_slice(&game.moves[..game.moves.len().min(LINE_PLIES)]);
        Self { words: [&[LINE_START | side as u16], moves].concat() }
    }

    /// Adds the lines of later games.
    pub fn extend(&mut self, later: &Self) {
        self.words.extend(&later.words);
    }

    /// Only the latest [`MAX_GAMES`] lines.
    pub fn latest(self) -> Self {
        let kept: usize = self.encoded_lines().rev().take(MAX_GAMES).map(<[_]>::len).sum();
        Self { words: self.words[self.words.len() - kept..].into() }
    }

    /// Whether one of the lines is this game's, and is too long for that to be a coincidence.
    pub fn contains(&self, game: &Game<'_>, side: Side) -> bool {
        let line = Self::of(game, side);
        game.moves.len() >= LINE_PLIES && self.encoded_lines().any(|known| known == line.words)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = OpeningLine<'_>> {
        self.encoded_lines()
            .rev()
            .map(|words| OpeningLine { side: usize::from(words[0] & 1), moves: &words[1..] })
    }

    fn encoded_lines(&self) -> impl DoubleEndedIterator<Item = &[u16]> {
        self.words.chunk_by(|_, next| next & LINE_START == 0)
    }
}
