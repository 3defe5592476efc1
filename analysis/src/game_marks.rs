//! Recognising a game by what was played, since its players' names, its id and so its key can all be changed.

use anyhow::Result;
use chessprint_dataset::Dataset;
use chessprint_games::Side;
use chessprint_store::Seed;
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

/// Different games of fewer plies may well have the same moves.
pub const UNIQUE_PLIES: usize = 30;
/// Different games of fewer plies may have the same clocks too.
const UNIQUE_CLOCK_PLIES: usize = 10;
/// Games that one thread reads in a row.
const TASK_GAMES: u32 = 4096;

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
    /// Marks the seats that `sides_of` gives for each row of `training`.
    pub fn new(
        training: &Dataset,
        tested: &'a Dataset,
        sides_of: impl Fn(u32) -> Result<Sides> + Sync,
    ) -> Result<Self> {
        let is_own = training.fingerprint() == tested.fingerprint();
        let search = if is_own { Search::OwnDataset } else { Search::OtherDataset };
        let mut marks = collect_from_games(training, |game, marks| {
            let sides = sides_of(game)?;
            if sides.contains(&true) {
                for mark in marks_of(training, game, search)? {
                    let marked = Side::BOTH.into_iter().filter(|&side| sides[side as usize]);
                    marks.extend(marked.map(|side| seat_mark(mark, side)));
                }
            }
            Ok(())
        })?;
        marks.par_sort_unstable();
        Ok(Self { tested, search, marks })
    }

    /// Which seats of a row of the tested dataset are marked.
    pub fn marked_sides(&self, game: u32) -> Result<Sides> {
        let marks = marks_of(self.tested, game, self.search)?;
        let is_marked =
            |side| marks.iter().any(|&mark| self.marks.binary_search(&seat_mark(mark, side)).is_ok());
        Ok(Side::BOTH.map(is_marked))
    }

    /// Whether either seat is.
    pub fn contains(&self, game: u32) -> Result<bool> {
        Ok(self.marked_sides(game)?.contains(&true))
    }
}

/// What `visit` pushes for each row of the games. It runs on every core, and reads each file from start to end.
pub fn collect_from_games<T: Send>(
    dataset: &Dataset,
    visit: impl Fn(u32, &mut Vec<T>) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    let games = dataset.games();
    let progress = Progress::new("compare", Unit::Items("games"), 0, games.into());
    let tasks = (0..games.div_ceil(TASK_GAMES)).into_par_iter().map(|task| {
        let first = task * TASK_GAMES;
        let rows = first..games.min(first.saturating_add(TASK_GAMES));
        let mut found = Vec::new();
        for game in rows.clone() {
            visit(game, &mut found)?;
        }
        progress.advance(rows.len() as u64)?;
        Ok(found)
    });
    Ok(tasks.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// Two games that share any of these are one.
fn marks_of(dataset: &Dataset, row: u32, search: Search) -> Result<Vec<u64>> {
    let game = dataset.game_at(row)?;
    let (key, began) = dataset.key_and_start(row)?;
    let date = began.date();
    let is_long = game.moves.len() >= UNIQUE_PLIES;
    let mut content = Xxh3::new();
    content.update(bytemuck::cast_slice(&game.moves));
    match search {
        // Different keys say that the games differ, so it takes more than the moves to say otherwise.
        Search::OwnDataset if !is_long => return Ok(Vec::new()),
        Search::OwnDataset => {
            content.update(bytemuck::bytes_of(&date));
            return Ok(vec![content.digest()]);
        }
        Search::OtherDataset if is_long => {}
        Search::OtherDataset if game.moves.len() < UNIQUE_CLOCK_PLIES => {
            content.update(bytemuck::cast_slice(&game.clocks));
            content.update(bytemuck::bytes_of(&began));
        }
        Search::OtherDataset if game.clocks.is_empty() => content.update(bytemuck::bytes_of(&date)),
        Search::OtherDataset => content.update(bytemuck::cast_slice(&game.clocks)),
    }
    Ok(vec![key, content.digest()])
}

fn seat_mark(game_mark: u64, side: Side) -> u64 {
    let Seed(mark) = Seed(game_mark).at(side as u64);
    mark
}
