//! Positions from a set number of players. Each player's latest games are kept to validate on.

use anyhow::Result;
use chessprint_config::{Batch, Settings, misuse};
use chessprint_games::Turn;
use chessprint_proto::v1::{Clocks, Cut, Pick, Plan};
use chessprint_store::Seed;
use rand::Rng;

use super::{Pool, Sampler, clocks, deal};

/// A player with more games than this is drawn no more often.
const WEIGHT_CAP: usize = 1000;

pub struct Moves {
    trained: Pool,
    reserved: Option<Pool>,
    batch: Batch,
}

impl Moves {
    pub fn new(counts: &[u32], held_out: &[u32], settings: &Settings) -> Result<Self> {
        let players = || {
            let trained = (0..).zip(counts).filter(|(player, _)| held_out.binary_search(player).is_err());
            trained.map(|(player, &games)| (player, settings.train.unreserved(games), games))
        };
        let Some(trained) = Pool::new(players().map(|(player, first, _)| (player, 0..first)), WEIGHT_CAP)
        else {
            misuse!("no player is left to train on: ingest more games, or lower train.holdout");
        };
        // The earlier half of them, since the best of many validations would flatter an evaluation on the same games.
        let reserved = players().map(|(player, first, games)| (player, first..first + (games - first) / 2));
        let batch = Batch { shards: settings.batch.shards.min(settings.batch.examples), ..settings.batch };
        Ok(Self { trained, reserved: Pool::new(reserved, WEIGHT_CAP), batch })
    }

    fn draw(&self, pool: &Pool, rng: &mut impl Rng, clocks: Clocks) -> Plan {
        let players = pool.choose(self.batch.players, rng);
        let picks = players.iter().cycle().take(self.batch.examples).map(|(player, games)| Pick {
            player: *player,
            ordinal: rng.random_range(games.clone()),
            place: rng.random(),
            game: 0,
        });
        deal(&picks.collect::<Vec<_>>(), self.batch.shards, Cut::UpToMove, Turn::HISTORY as u32, clocks)
    }
}

impl Sampler for Moves {
    fn shards(&self) -> usize {
        self.batch.shards
    }

    fn step(&self, step: u64, seed: Seed) -> Plan {
        let mut rng = seed.at(step).rng();
        let clocks = clocks(&self.batch, &mut rng);
        self.draw(&self.trained, &mut rng, clocks)
    }

    fn validation(&self, part: u32, seed: Seed) -> Option<Plan> {
        Some(self.draw(self.reserved.as_ref()?, &mut seed.at(part.into()).rng(), Clocks::AsRecorded))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn held_out_players_and_reserved_games_are_never_trained_on() {
        let settings = Settings::from_toml("task = 'moves'\ntrain.reserve = 0.2\nbatch.players = 3").unwrap();
        let sampler = Moves::new(&[20; 6], &[1, 4], &settings).unwrap();
        let picks = |plan: Plan| plan.shards.into_iter().flat_map(|shard| shard.picks).collect::<Vec<_>>();
        for batch in (1..20).map(|step| picks(sampler.step(step, Seed(1)))) {
            assert_eq!(batch.iter().map(|pick| pick.player).collect::<HashSet<_>>().len(), 3);
            assert!(batch.len() == 256 && batch.iter().all(|pick| pick.ordinal < 16 && pick.player % 3 != 1));
        }
        assert!(
            picks(sampler.validation(0, Seed(0)).unwrap())
                .iter()
                .all(|pick| (16..18).contains(&pick.ordinal) && pick.player % 3 != 1)
        );
    }
}
