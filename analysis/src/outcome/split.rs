//! Which games an outcome model is trained, validated and tested on.

use anyhow::Result;
use chessprint_config::{DateBound, Train};
use chessprint_dataset::Dataset;
use chessprint_games::{Date, Header, Side};
use chessprint_models::outcome::Vocabulary;
use chessprint_store::Seed;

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

/// A game with a result.
struct SeededGame {
    row: u32,
    date: Date,
    /// Follows from the game's key, and not from its row.
    seed: Seed,
}

impl SeededGame {
    /// Whether the game is in a random `share` of all games. Each `purpose` has a share of its own.
    fn is_drawn(&self, purpose: &str, share: f64) -> bool {
        let Seed(draw) = self.seed.of(purpose);
        (draw as f64) < share * u64::MAX as f64
    }
}

impl Split {
    /// A game's part follows from its key and date, and not from the other games of the dataset.
    pub fn of(dataset: &Dataset, train: &Train) -> Result<Self> {
        let DateBound(test_since) = train.test_since;
        let mut split = Self::default();
        for game in shuffled_games(dataset, train.split_seed)? {
            let is_test = match test_since {
                Some(since) if is_in_doubt(game.date, since) => continue,
                Some(since) => game.date >= since,
                None => game.is_drawn("test", train.holdout),
            };
            if is_test {
                split.test.push(game.row);
            } else if game.is_drawn("validation", train.reserve) {
                split.validation.push(game.row);
            } else {
                split.training.push(game.row);
            }
        }
        Ok(split)
    }

    /// Every game that has a result, in a fixed pseudo-random order.
    pub(super) fn games_with_result(dataset: &Dataset) -> Result<Vec<u32>> {
        Ok(shuffled_games(dataset, 0)?.iter().map(|game| game.row).collect())
    }

    pub(super) fn training_headers(&self, dataset: &Dataset) -> Result<Vec<Header>> {
        self.training.iter().map(|&game| dataset.header(game)).collect()
    }

    /// The names and ratings in the games to train on.
    pub fn vocabulary(&self, dataset: &Dataset) -> Result<Vocabulary> {
        let mut names = Vec::new();
        for player in 0..dataset.games_per_player().len() {
            names.push(dataset.player(player)?.name);
        }
        Ok(Vocabulary::new(&names, &self.training_headers(dataset)?))
    }
}

/// The games that have a result, in the order of their seeds.
fn shuffled_games(dataset: &Dataset, split_seed: u64) -> Result<Vec<SeededGame>> {
    let mut games = Vec::new();
    for row in 0..dataset.games() {
        let (key, began) = dataset.key_and_start(row)?;
        if dataset.header(row)?.class_for(Side::White).is_some() {
            games.push(SeededGame { row, date: began.date(), seed: Seed(split_seed).at(key) });
        }
    }
    games.sort_unstable_by_key(|&SeededGame { seed: Seed(seed), row, .. }| (seed, row));
    Ok(games)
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
