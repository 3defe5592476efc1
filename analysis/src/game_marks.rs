//! Recognising a game by what was played, since its players' names, its id and so its key can all be changed.

use anyhow::Result;
use chessprint_dataset::{Dataset, GameRow};
use chessprint_games::{Game, Header, Side, Timestamp};
use chessprint_store::Seed;
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

/// Different games of fewer plies may well have the same moves.
pub const UNIQUE_PLIES: usize = 30;
/// Different games of fewer plies may have the same clocks too.
const UNIQUE_CLOCK_PLIES: usize = 10;

/// For White and Black, whether that seat of a game is meant.
pub type Sides = [bool; 2];

/// Where games are looked for.
#[derive(Clone, Copy, PartialEq)]
enum Search {
    /// In the dataset that they come from. Ingest has dropped games with equal keys, so a copy has another key.
    OwnDataset,
    OtherDataset,
}

/// Hashes of some seats of one dataset, by which they are known again in a dataset that is tested on.
pub struct GameMarks<'a> {
    tested: &'a Dataset,
    search: Search,
    /// Sorted.
    marks: Vec<u64>,
}

impl<'a> GameMarks<'a> {
    /// Marks the seats that `sides_of` gives for each game of `training`.
    pub fn new(
        training: &Dataset,
        tested: &'a Dataset,
        sides_of: impl Fn(&Header) -> Sides + Sync,
    ) -> Result<Self> {
        let is_own = training.fingerprint() == tested.fingerprint();
        let search = if is_own { Search::OwnDataset } else { Search::OtherDataset };
        let mut marks = collect_from_games(training, |row, marks| {
            let sides = sides_of(&row.header());
            if sides.contains(&true) {
                for mark in marks_of(&row.game(), row.key(), row.began(), search) {
                    let marked = Side::BOTH.into_iter().filter(|&side| sides[side as usize]);
                    marks.extend(marked.map(|side| seat_mark(mark, side)));
                }
            }
        })?;
        marks.par_sort_unstable();
        Ok(Self { tested, search, marks })
    }

    /// Which seats of a row of the tested dataset are marked.
    pub fn marked_sides(&self, game: u32) -> Result<Sides> {
        let (key, began) = self.tested.key_and_start(game)?;
        Ok(self.sides_with(&marks_of(&self.tested.game_at(game)?.as_game(), key, began, self.search)))
    }

    /// The same for a row that has been read.
    pub fn marked_sides_of(&self, row: GameRow<'_>) -> Sides {
        self.sides_with(&marks_of(&row.game(), row.key(), row.began(), self.search))
    }

    fn sides_with(&self, marks: &[u64]) -> Sides {
        let is_marked =
            |side| marks.iter().any(|&mark| self.marks.binary_search(&seat_mark(mark, side)).is_ok());
        Side::BOTH.map(is_marked)
    }

    /// Whether either seat of a row of the tested dataset is marked.
    pub fn contains(&self, game: u32) -> Result<bool> {
        Ok(self.marked_sides(game)?.contains(&true))
    }
}

/// What `visit` pushes for each of a dataset's games, in order. It runs on every core.
pub fn collect_from_games<T: Send>(
    dataset: &Dataset,
    visit: impl Fn(GameRow<'_>, &mut Vec<T>) + Sync,
) -> Result<Vec<T>> {
    let progress = Progress::new("compare", Unit::Items("games"), 0, dataset.games().into());
    let by_file = (0..dataset.game_files()).into_par_iter().map(|index| {
        let file = dataset.game_file(index)?;
        let mut found = Vec::new();
        for row in file.rows() {
            visit(row, &mut found);
        }
        found.shrink_to_fit();
        progress.advance(file.rows().len() as u64)?;
        Ok(found)
    });
    let by_file = by_file.collect::<Result<Vec<_>>>()?;
    let mut all = Vec::with_capacity(by_file.iter().map(Vec::len).sum());
    for found in by_file {
        all.extend(found);
    }
    Ok(all)
}

/// Two games that share any of these are one.
fn marks_of(game: &Game<'_>, key: u64, began: Timestamp, search: Search) -> Vec<u64> {
    let is_long = game.moves.len() >= UNIQUE_PLIES;
    // Different keys say that the games differ, so it takes more than a few moves to say otherwise.
    if search == Search::OwnDataset && !is_long {
        return Vec::new();
    }
    let date = began.date();
    let mut content = Xxh3::new();
    content.update(bytemuck::cast_slice(game.moves));
    match search {
        Search::OwnDataset => {
            content.update(bytemuck::bytes_of(&date));
            return vec![content.digest()];
        }
        Search::OtherDataset if is_long => {}
        Search::OtherDataset if game.moves.len() < UNIQUE_CLOCK_PLIES => {
            content.update(bytemuck::cast_slice(game.clocks));
            content.update(bytemuck::bytes_of(&began));
        }
        Search::OtherDataset if game.clocks.is_empty() => content.update(bytemuck::bytes_of(&date)),
        Search::OtherDataset => content.update(bytemuck::cast_slice(game.clocks)),
    }
    vec![key, content.digest()]
}

fn seat_mark(game_mark: u64, side: Side) -> u64 {
    let Seed(mark) = Seed(game_mark).at(side as u64);
    mark
}
