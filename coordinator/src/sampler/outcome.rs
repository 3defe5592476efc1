//! Games in epochs: each is drawn once before any is drawn again.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use chessprint_config::{Batch, OutcomeNetwork, Settings, misuse};
use chessprint_proto::v1::{Clocks, Cut, Pick, Plan};
use chessprint_store::Seed;
use rand::seq::SliceRandom;

use super::{Sampler, SamplingIndex, clocks, deal};

/// The most games that the calibration is fitted on.
const CALIBRATION_GAMES: usize = 16_384;

pub struct Outcome {
    sampling_index: SamplingIndex,
    batch: Batch,
    /// The plies that the network reads; 0 for all.
    window: u32,
    /// The orders of the last two epochs that were asked for.
    orders: Mutex<Vec<(u64, Vec<u32>)>>,
}

impl Outcome {
    pub fn new(sampling_index: SamplingIndex, settings: &Settings) -> Result<Self> {
        if sampling_index.training.is_empty() {
            misuse!(
                "no game with a result is left to train on: lower train.holdout, or move train.test_since"
            );
        }
        let model = &settings.model.outcome;
        let window = if model.network == OutcomeNetwork::Compact { 0 } else { model.plies as u32 };
        let batch = Batch { shards: settings.batch.shards.min(settings.batch.examples), ..settings.batch };
        Ok(Self { sampling_index, batch, window, orders: Mutex::default() })
    }

    fn plan<'a>(&self, games: impl Iterator<Item = &'a u32>, clocks: Clocks) -> Plan {
        let picks = games.take(self.batch.examples).map(|&game| Pick { game, ..Pick::default() });
        deal(&picks.collect::<Vec<_>>(), self.batch.shards, Cut::Plies, self.window, clocks)
    }
}

impl Sampler for Outcome {
    fn shards(&self) -> usize {
        self.batch.shards
    }

    /// An epoch's last batch is filled up from its first.
    fn step(&self, step: u64, seed: Seed) -> Plan {
        let steps = self.sampling_index.training.len().div_ceil(self.batch.examples) as u64;
        let (epoch, first) = ((step - 1) / steps, ((step - 1) % steps) as usize * self.batch.examples);
        let mut orders = self.orders.lock().unwrap_or_else(PoisonError::into_inner);
        let at = orders.iter().position(|(known, _)| *known == epoch).unwrap_or_else(|| {
            let mut order = self.sampling_index.training.clone();
            order.shuffle(&mut seed.of("epoch").at(epoch).rng());
            orders.truncate(1);
            orders.insert(0, (epoch, order));
            0
        });
        let order = &orders[at].1;
        self.plan(
            order[first..].iter().chain(order.iter().cycle()),
            clocks(&self.batch, &mut seed.at(step).rng()),
        )
    }

    fn validation(&self, part: u32, _: Seed) -> Option<Plan> {
        let games = &self.sampling_index.validation;
        let first = (part as usize * self.batch.examples).checked_rem(games.len())?;
        Some(self.plan(games.iter().cycle().skip(first), Clocks::AsRecorded))
    }

    fn finish(&self, part: usize) -> Option<Plan> {
        let games =
            &self.sampling_index.validation[..self.sampling_index.validation.len().min(CALIBRATION_GAMES)];
        let games = games.chunks(self.batch.examples).nth(part).filter(|_| self.window == 0)?;
        Some(self.plan(games.iter(), Clocks::AsRecorded))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_has_every_game_once_and_the_next_has_another_order() {
        let settings = Settings::from_toml("task = 'outcome'\nbatch.examples = 10").unwrap();
        let sampler = Outcome::new(
            SamplingIndex { training: (100..130).collect(), ..SamplingIndex::default() },
            &settings,
        )
        .unwrap();
        let epoch = |number: u64| -> Vec<_> {
            let shards = (1..=3).flat_map(|step| sampler.step(3 * number + step, Seed(1)).shards);
            shards.flat_map(|shard| shard.picks).map(|pick| pick.game).collect()
        };
        let mut first = epoch(0);
        assert!(epoch(1) != first && epoch(2) != first && epoch(0) == first);
        first.sort_unstable();
        assert_eq!(first, (100..130).collect::<Vec<_>>());
    }
}
