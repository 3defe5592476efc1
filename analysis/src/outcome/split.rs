use anyhow::Result;
use chessprint_config::{DateBound, Train};
use chessprint_dataset::Dataset;
use chessprint_games::{Date, Header, Side};
use chessprint_models::outcome::Vocabulary;
use chessprint_store::Seed;

/// The rows of a dataset's games that have a result, in three parts. Each is in an order that says nothing.
#[derive(Default)]
pub struct Split {
    /// To train on.
    pub training: Vec<u32>,
    /// To validate and calibrate on.
    pub validation: Vec<u32>,
    /// To evaluate on.
    pub test: Vec<u32>,
}

impl Split {
    /// A game's part follows from the game itself, and so is the same in every dataset that has it.
    pub fn of(dataset: &Dataset, train: &Train) -> Result<Self> {
        let (mut games, mut split) = (Vec::new(), Self::default());
        for game in 0..dataset.games() {
            let (key, began) = dataset.stamp(game)?;
            if dataset.header(game)?.class_for(Side::White).is_some() {
                games.push((Seed(train.split_seed).at(key), game, began.date()));
            }
        }
        games.sort_unstable_by_key(|(seed, game, _)| (seed.0, *game));
        for (seed, game, date) in games {
            let is_among = |purpose, share: f64| (seed.of(purpose).0 as f64) < share * u64::MAX as f64;
            let is_test =
                train.test_since.0.map_or_else(|| is_among("test", train.holdout), |since| date >= since);
            if train.test_since.0.is_some_and(|since| is_in_doubt(date, since)) {
                continue;
            }
            match (is_test, is_among("validation", train.reserve)) {
                (true, _) => split.test.push(game),
                (_, true) => split.validation.push(game),
                _ => split.training.push(game),
            }
        }
        Ok(split)
    }

    /// Every game that has a result.
    pub(super) fn all(dataset: &Dataset) -> Result<Vec<u32>> {
        let train = Train {
            steps: 0,
            seed: 0,
            holdout: 0.0,
            split_seed: 0,
            test_since: DateBound(None),
            reserve: 0.0,
        };
        Self::of(dataset, &train).map(|split| split.training)
    }

    /// Of the games to train on.
    pub(super) fn headers(&self, dataset: &Dataset) -> Result<Vec<Header>> {
        self.training.iter().map(|&game| dataset.header(game)).collect()
    }

    /// The names and ratings in the games to train on.
    pub fn vocabulary(&self, dataset: &Dataset) -> Result<Vocabulary> {
        let names = (0..dataset.counts().len()).map(|player| Ok(dataset.player(player)?.name));
        Ok(Vocabulary::new(&names.collect::<Result<Vec<_>>>()?, &self.headers(dataset)?))
    }
}

/// A game with no date, or only a part of one, may lie on either side of `since`.
fn is_in_doubt(date: Date, since: Date) -> bool {
    date == Date::UNKNOWN || (date < since && since <= date.latest())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_date_that_may_be_on_either_side_is_in_doubt() {
        let date = |text: &str| Date::parse(text.as_bytes()).unwrap_or(Date::UNKNOWN);
        let dates = ["????.??.??", "2018.??.??", "2017.??.??", "2018.09.??", "2018.10.??", "2018.09.30"];
        assert_eq!(
            dates.map(|text| is_in_doubt(date(text), date("2018-10"))),
            [true, true, false, false, false, false]
        );
    }
}
