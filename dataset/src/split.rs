//! Which games an outcome model is trained, validated and tested on.

use anyhow::Result;
use chessprint_config::{DateBound, Train};
use chessprint_games::{Date, Side};
use chessprint_store::Seed;
use chessprint_telemetry::{Progress, Unit};
use rayon::prelude::*;

use crate::{Dataset, GameRow, GameRows};

/// The rows of a dataset's games that have a result, in three parts. Each is in a pseudo-random order.
#[derive(Default)]
pub struct Split {
    /// To train on.
    pub training: Vec<u32>,
    /// To validate and calibrate on.
    pub validation: Vec<u32>,
    /// To evaluate on.
    pub test: Vec<u32>,
}

#[derive(Clone, Copy)]
enum Part {
    Training,
    Validation,
    Test,
}

/// What decides a game's place in the order, packed into 12 bytes, since there is one for each game.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct SeededRow {
    seed: u64,
    row: u32,
}

impl Split {
    /// A game's part follows from its key and date, and not from the other games of the dataset.
    pub fn of(dataset: &Dataset, train: &Train) -> Result<Self> {
        let DateBound(test_since) = train.test_since;
        Self::by(dataset, train.split_seed, |date, seed| {
            let is_test = match test_since {
                Some(since) if is_in_doubt(date, since) => return None,
                Some(since) => date >= since,
                None => is_drawn(seed.of("test"), train.holdout),
            };
            if is_test {
                Some(Part::Test)
            } else if is_drawn(seed.of("validation"), train.reserve) {
                Some(Part::Validation)
            } else {
                Some(Part::Training)
            }
        })
    }

    /// Every game that has a result, in a fixed pseudo-random order.
    pub fn games_with_result(dataset: &Dataset) -> Result<Vec<u32>> {
        Ok(Self::by(dataset, 0, |_, _| Some(Part::Test))?.test)
    }

    /// Reads the games on every core. `part_of` is asked about each that has a result, with a seed from its key.
    fn by(
        dataset: &Dataset,
        split_seed: u64,
        part_of: impl Fn(Date, Seed) -> Option<Part> + Sync,
    ) -> Result<Self> {
        let progress = Progress::new("split", Unit::Items("games"), 0, dataset.games().into());
        let mut order = vec![SeededRow::default(); dataset.games() as usize];
        let mut parts = vec![None; order.len()];
        let by_file = order.par_chunks_mut(GameRows::CAPACITY).zip(parts.par_chunks_mut(GameRows::CAPACITY));
        by_file.enumerate().try_for_each(|(index, (order, parts))| -> Result<()> {
            for ((game, seeded), part) in dataset.game_file(index)?.rows().zip(&mut *order).zip(parts) {
                let seed = Seed(split_seed).at(game.key());
                *seeded = SeededRow { seed: seed.0, row: game.header().game };
                if has_result(game) {
                    *part = part_of(game.began().date(), seed);
                }
            }
            Ok(progress.advance(order.len() as u64)?)
        })?;
        order.par_sort_unstable();

        let mut split = Self::default();
        // Pages that are never written cost nothing, and growing would copy.
        split.training.reserve_exact(order.len());
        for SeededRow { row, .. } in order {
            match parts[row as usize] {
                Some(Part::Training) => split.training.push(row),
                Some(Part::Validation) => split.validation.push(row),
                Some(Part::Test) => split.test.push(row),
                None => {}
            }
        }
        Ok(split)
    }
}

fn has_result(game: GameRow<'_>) -> bool {
    game.header().class_for(Side::White).is_some()
}

/// Whether a game with this seed is in a random `share` of all games.
fn is_drawn(Seed(draw): Seed, share: f64) -> bool {
    (draw as f64) < share * u64::MAX as f64
}

/// A game with no date, or only a part of one, may lie on either side of `since`.
fn is_in_doubt(date: Date, since: Date) -> bool {
    date == Date::UNKNOWN || (date < since && since <= date.latest())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn date(text: &str) -> Date {
        Date::parse(text.as_bytes()).unwrap_or(Date::UNKNOWN)
    }

    #[test]
    fn only_a_date_that_may_be_on_either_side_is_in_doubt() {
        let since = date("2018-10");
        for text in ["????.??.??", "2018.??.??"] {
            assert!(is_in_doubt(date(text), since), "{text}");
        }
        for text in ["2017.??.??", "2018.09.??", "2018.10.??", "2018.09.30"] {
            assert!(!is_in_doubt(date(text), since), "{text}");
        }
    }
}
