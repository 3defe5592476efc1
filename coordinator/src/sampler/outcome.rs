//! Batches for outcome prediction: games in epochs, so that each is drawn once before any is drawn again.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use chessprint_config::{self as config, Batch, OutcomeNetwork, misuse};
use chessprint_proto::v1::{Clocks, Cut, Pick, Plan};
use chessprint_store::Seed;
use rand::seq::SliceRandom;

use super::{
    batch::{sample_clocks, split_into_shards, with_shards_limited_to_examples},
    interface::{Sampler, SamplingIndex},
};

/// The most games that the calibration is fitted on.
const MAX_CALIBRATION_GAMES: usize = 16_384;
/// Workers ask for plans ahead, so around the end of an epoch they ask for two.
const CACHED_EPOCHS: usize = 2;
/// The window that stands for every ply of a game.
const WHOLE_GAME: u32 = 0;

pub struct OutcomeSampler {
    index: SamplingIndex,
    batch: Batch,
    /// The plies that the network reads.
    window: u32,
    /// The newest first.
    epochs: Mutex<Vec<ShuffledEpoch>>,
}

struct ShuffledEpoch {
    number: u64,
    games: Arc<Vec<u32>>,
}

impl OutcomeSampler {
    pub fn new(index: SamplingIndex, model: &config::Outcome, batch: &Batch) -> Result<Self> {
        if index.training.is_empty() {
            misuse!(
                "no game with a result is left to train on: lower train.holdout, or move train.test_since"
            );
        }
        let window = match model.network {
            OutcomeNetwork::Compact => WHOLE_GAME,
            OutcomeNetwork::Content | OutcomeNetwork::Fusion => model.plies as u32,
        };
        Ok(Self { index, batch: with_shards_limited_to_examples(batch), window, epochs: Mutex::default() })
    }

    /// The training games in the order of one epoch.
    fn shuffled_games(&self, epoch: u64, seed: Seed) -> Arc<Vec<u32>> {
        let mut epochs = self.epochs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = epochs.iter().find(|cached| cached.number == epoch) {
            return cached.games.clone();
        }
        let mut games = self.index.training.clone();
        games.shuffle(&mut seed.of("epoch").at(epoch).rng());
        let games = Arc::new(games);
        epochs.truncate(CACHED_EPOCHS - 1);
        epochs.insert(0, ShuffledEpoch { number: epoch, games: games.clone() });
        games
    }

    /// A batch of the first of `games`.
    fn batch_of<'a>(&self, games: impl Iterator<Item = &'a u32>, clocks: Clocks) -> Plan {
        let picks: Vec<_> =
            games.take(self.batch.examples).map(|&game| Pick { game, ..Pick::default() }).collect();
        split_into_shards(&picks, self.batch.shards, Cut::Plies, self.window, clocks)
    }
}

impl Sampler for OutcomeSampler {
    fn shards(&self) -> usize {
        self.batch.shards
    }

    /// An epoch's last batch is filled up from its first.
    fn training_plan(&self, step: u64, seed: Seed) -> Plan {
        let steps_per_epoch = self.index.training.len().div_ceil(self.batch.examples) as u64;
        let epoch = (step - 1) / steps_per_epoch;
        let first = ((step - 1) % steps_per_epoch) as usize * self.batch.examples;
        let games = self.shuffled_games(epoch, seed);
        let clocks = sample_clocks(&self.batch, &mut seed.at(step).rng());
        self.batch_of(games[first..].iter().chain(games.iter().cycle()), clocks)
    }

    fn validation_plan(&self, part: u32, _: Seed) -> Option<Plan> {
        let games = &self.index.validation;
        if games.is_empty() {
            return None;
        }
        let first = part as usize * self.batch.examples % games.len();
        Some(self.batch_of(games.iter().cycle().skip(first), Clocks::AsRecorded))
    }

    /// Only a network that reads whole games is calibrated.
    fn fitting_plan(&self, part: usize) -> Option<Plan> {
        if self.window != WHOLE_GAME {
            return None;
        }
        let validation = &self.index.validation;
        let calibration = &validation[..validation.len().min(MAX_CALIBRATION_GAMES)];
        let games = calibration.chunks(self.batch.examples).nth(part)?;
        Some(self.batch_of(games.iter(), Clocks::AsRecorded))
    }
}

#[cfg(test)]
mod tests {
    use chessprint_config::Settings;

    use super::*;

    const STEPS_PER_EPOCH: u64 = 3;

    fn games_of_epoch(sampler: &OutcomeSampler, epoch: u64) -> Vec<u32> {
        let mut games = Vec::new();
        for step in 1..=STEPS_PER_EPOCH {
            for shard in sampler.training_plan(STEPS_PER_EPOCH * epoch + step, Seed(1)).shards {
                games.extend(shard.picks.iter().map(|pick| pick.game));
            }
        }
        games
    }

    #[test]
    fn an_epoch_has_every_game_once_and_the_next_has_another_order() {
        let settings = Settings::from_toml("task = 'outcome'\nbatch.examples = 10").unwrap();
        let index = SamplingIndex { training: (100..130).collect(), ..SamplingIndex::default() };
        let sampler = OutcomeSampler::new(index, &settings.model.outcome, &settings.batch).unwrap();
        let mut first = games_of_epoch(&sampler, 0);
        assert_ne!(games_of_epoch(&sampler, 1), first);
        assert_ne!(games_of_epoch(&sampler, 2), first);
        assert_eq!(games_of_epoch(&sampler, 0), first);
        first.sort_unstable();
        assert_eq!(first, (100..130).collect::<Vec<_>>());
    }
}
