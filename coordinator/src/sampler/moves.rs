//! Batches for move prediction: positions from a set number of players.
//!
//! Each player's latest games are reserved, to validate and evaluate on.

use anyhow::Result;
use chessprint_config::{Batch, Train, misuse};
use chessprint_games::Turn;
use chessprint_proto::v1::{Clocks, Cut, Pick, Plan};
use chessprint_store::Seed;
use rand::Rng;

use super::{
    batch::{sample_clocks, split_into_shards, with_shards_limited_to_examples},
    interface::Sampler,
    pool::{PlayerGames, PlayerPool},
    split::is_held_out,
};

/// A player with more games than this is drawn no more often.
const MAX_WEIGHT: usize = 1000;

pub struct MovesSampler {
    training: PlayerPool,
    /// `None` if too few games are reserved.
    validation: Option<PlayerPool>,
    batch: Batch,
}

impl MovesSampler {
    pub fn new(counts: &[u32], held_out: &[u32], train: &Train, batch: &Batch) -> Result<Self> {
        let mut training = Vec::new();
        let mut validation = Vec::new();
        for (player, &games) in (0..).zip(counts) {
            if is_held_out(player, held_out) {
                continue;
            }
            let first_reserved = train.unreserved(games);
            training.push(PlayerGames { player, ordinals: 0..first_reserved });
            // Only the earlier half: the best of many validations would inflate an evaluation on the same games.
            let validation_end = first_reserved + (games - first_reserved) / 2;
            validation.push(PlayerGames { player, ordinals: first_reserved..validation_end });
        }
        let Some(training) = PlayerPool::new(training, MAX_WEIGHT) else {
            misuse!("no player is left to train on: ingest more games, or lower train.holdout");
        };
        let validation = PlayerPool::new(validation, MAX_WEIGHT);
        Ok(Self { training, validation, batch: with_shards_limited_to_examples(batch) })
    }

    /// Draws the players, and then a random move of a random game for each of them in turn.
    fn sample_batch(&self, pool: &PlayerPool, rng: &mut impl Rng, clocks: Clocks) -> Plan {
        let players = pool.sample(self.batch.players, rng);
        let mut picks = Vec::with_capacity(self.batch.examples);
        for games in players.iter().cycle().take(self.batch.examples) {
            let ordinal = rng.random_range(games.ordinals.clone());
            let place = rng.random();
            picks.push(Pick { player: games.player, ordinal, place, game: 0 });
        }
        split_into_shards(&picks, self.batch.shards, Cut::UpToMove, Turn::HISTORY as u32, clocks)
    }
}

impl Sampler for MovesSampler {
    fn shards(&self) -> usize {
        self.batch.shards
    }

    fn training_plan(&self, step: u64, seed: Seed) -> Plan {
        let mut rng = seed.at(step).rng();
        let clocks = sample_clocks(&self.batch, &mut rng);
        self.sample_batch(&self.training, &mut rng, clocks)
    }

    fn validation_plan(&self, part: u32, seed: Seed) -> Option<Plan> {
        let pool = self.validation.as_ref()?;
        Some(self.sample_batch(pool, &mut seed.at(part.into()).rng(), Clocks::AsRecorded))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use chessprint_config::Settings;

    use super::*;

    fn picks(plan: Plan) -> Vec<Pick> {
        plan.shards.into_iter().flat_map(|shard| shard.picks).collect()
    }

    #[test]
    fn held_out_players_and_reserved_games_are_never_trained_on() {
        let settings = Settings::from_toml("task = 'moves'\ntrain.reserve = 0.2\nbatch.players = 3").unwrap();
        let held_out = [1, 4];
        let sampler = MovesSampler::new(&[20; 6], &held_out, &settings.train, &settings.batch).unwrap();
        for step in 1..20 {
            let batch = picks(sampler.training_plan(step, Seed(1)));
            assert_eq!(batch.iter().map(|pick| pick.player).collect::<HashSet<_>>().len(), 3);
            assert_eq!(batch.len(), 256);
            for pick in batch {
                assert!(pick.ordinal < 16);
                assert!(!held_out.contains(&pick.player));
            }
        }
        for pick in picks(sampler.validation_plan(0, Seed(0)).unwrap()) {
            assert!((16..18).contains(&pick.ordinal));
            assert!(!held_out.contains(&pick.player));
        }
    }
}
