//! Batches for the generalised end-to-end (GE2E) loss: N players with M games each.

use anyhow::Result;
use chessprint_config::{Batch, Settings, misuse};
use chessprint_proto::v1::{Cut, Pick, Plan};
use chessprint_store::Seed;
use chessprint_telemetry::counted;
use rand::{Rng, seq::index};

use super::{
    batch::{sample_clocks, split_into_shards},
    fitting::{CalibrationSplit, fitting_plans},
    interface::Sampler,
    pool::{PlayerGames, PlayerPool},
    split::is_held_out,
};

/// A player's probability of being in a batch grows with their games, up to this many batches' worth. With equal
/// probabilities, the games of players who have few would be shown many times as often, and be memorised.
const MAX_WEIGHT_IN_BATCHES: usize = 16;
/// The loss tells players apart, so a batch needs this many.
const MIN_PLAYERS: usize = 2;

pub struct StyleSampler {
    training: PlayerPool,
    /// `None` if too few players are held out.
    validation: Option<PlayerPool>,
    batch: Batch,
    fitting_plans: Vec<Plan>,
}

impl StyleSampler {
    pub fn new(counts: &[u32], held_out: &[u32], settings: &Settings) -> Result<Self> {
        let mut batch = settings.batch.clone();
        let trainable_counts = CalibrationSplit::new(counts, held_out, settings).trainable_counts;
        let Some(training) = pool(&trainable_counts, &batch, |player| !is_held_out(player, held_out)) else {
            misuse!(
                "training needs 2 players with {} games each, and after train.holdout the dataset has fewer: \
                 ingest more games, or lower batch.games or train.holdout",
                batch.games
            );
        };
        if training.len() < batch.players {
            let players = counted(training.len(), "player");
            tracing::warn!("batches have {players} in place of {}: there are no more", batch.players);
            batch.players = training.len();
        }
        // No shard may be empty, in training or in validation.
        batch.shards = batch.shards.min(batch.players * batch.games);
        let validation = pool(counts, &batch, |player| is_held_out(player, held_out))
            .filter(|pool| pool.len() * batch.games >= batch.shards);
        Ok(Self { training, validation, batch, fitting_plans: fitting_plans(counts, held_out, settings) })
    }
}

impl Sampler for StyleSampler {
    fn shards(&self) -> usize {
        self.batch.shards
    }

    fn training_plan(&self, step: u64, seed: Seed) -> Plan {
        sample_batch(&self.training, &self.batch, seed.at(step))
    }

    fn validation_plan(&self, part: u32, seed: Seed) -> Option<Plan> {
        let unaugmented = Batch { from_opening: 1.0, whole_seconds: 0.0, no_clocks: 0.0, ..self.batch };
        Some(sample_batch(self.validation.as_ref()?, &unaugmented, seed.at(part.into())))
    }

    fn fitting_plan(&self, part: usize) -> Option<Plan> {
        self.fitting_plans.get(part).cloned()
    }
}

/// The included players who have enough games for a batch. `None` if they are too few.
fn pool(counts: &[u32], batch: &Batch, is_included: impl Fn(u32) -> bool) -> Option<PlayerPool> {
    let mut players = Vec::new();
    for (player, &games) in (0..).zip(counts) {
        if games as usize >= batch.games && is_included(player) {
            players.push(PlayerGames { player, ordinals: 0..games });
        }
    }
    PlayerPool::new(players, MAX_WEIGHT_IN_BATCHES * batch.games).filter(|pool| pool.len() >= MIN_PLAYERS)
}

/// The picks are laid out as `[games, players]`, so that every shard holds many players: statistics over one
/// player's games would give that player away.
fn sample_batch(pool: &PlayerPool, batch: &Batch, seed: Seed) -> Plan {
    let mut rng = seed.rng();
    let players = pool.sample(batch.players, &mut rng);
    let mut picks = vec![Pick::default(); batch.games * players.len()];
    for (column, games) in players.iter().enumerate() {
        let ordinals = index::sample(&mut rng, games.ordinals.len(), batch.games);
        for (row, ordinal) in ordinals.into_iter().enumerate() {
            let place = if rng.random_bool(batch.from_opening) { 0.0 } else { rng.random() };
            let pick = Pick { player: games.player, ordinal: ordinal as u32, place, game: 0 };
            picks[row * players.len() + column] = pick;
        }
    }
    let clocks = sample_clocks(batch, &mut rng);
    let plan = split_into_shards(&picks, batch.shards, Cut::OwnMoves, batch.window, clocks);
    Plan { players: players.len() as u32, ..plan }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::sampler::split;

    /// A sampler, and its held-out players. Player p has p games.
    fn sampler() -> (StyleSampler, Vec<u32>) {
        let settings = Settings::from_toml("batch = { players = 6, games = 5, shards = 4 }").unwrap();
        let counts: Vec<u32> = (0..50).collect();
        let held_out = split::held_out(counts.len(), settings.task, &settings.train);
        (StyleSampler::new(&counts, &held_out, &settings).unwrap(), held_out)
    }

    fn picks(plan: &Plan) -> Vec<&Pick> {
        plan.shards.iter().flat_map(|shard| &shard.picks).collect()
    }

    /// What tells one game from another.
    fn game_of(pick: &Pick) -> (u32, u32) {
        (pick.player, pick.ordinal)
    }

    #[test]
    fn batches_are_n_by_m_distinct_games_of_training_players() {
        let (sampler, held_out) = sampler();
        for step in 1..200 {
            let plan = sampler.training_plan(step, Seed(1));
            assert_eq!(plan.shards.iter().map(|shard| shard.picks.len()).collect::<Vec<_>>(), [7, 8, 7, 8]);
            let picks = picks(&plan);
            assert_eq!(picks.iter().map(|pick| game_of(pick)).collect::<HashSet<_>>().len(), 30);
            assert_eq!(picks.iter().map(|pick| pick.player).collect::<HashSet<_>>().len(), 6);
            for (index, pick) in picks.iter().enumerate() {
                // Player p has p games.
                assert!(pick.ordinal < pick.player);
                assert!(!held_out.contains(&pick.player));
                assert_eq!(pick.player, picks[index % 6].player);
            }
        }

        let validation = sampler.validation_plan(0, Seed(0)).unwrap();
        assert_eq!(validation.all_games, 30);
        assert!(picks(&validation).iter().all(|pick| held_out.contains(&pick.player)));

        for shard in sampler.fitting_plans.iter().flat_map(|plan| &plan.shards) {
            assert!(!held_out.contains(&shard.picks[0].player));
        }
    }

    #[test]
    fn calibration_games_are_used_neither_for_training_nor_for_whitening() {
        const CALIBRATION_GAMES: u32 = 16;
        let (sampler, _) = sampler();
        let (calibration, whitening): (Vec<_>, Vec<_>) =
            sampler.fitting_plans.iter().cloned().partition(|plan| plan.is_for_calibration);
        // Player p has p games, so these are each one's latest.
        let reserved: HashSet<_> = calibration
            .iter()
            .flat_map(picks)
            .filter(|pick| pick.ordinal + CALIBRATION_GAMES >= pick.player)
            .map(game_of)
            .collect();
        assert!(reserved.len() >= 10 * CALIBRATION_GAMES as usize);

        let training = (1..200).map(|step| sampler.training_plan(step, Seed(1)));
        for plan in training.chain(whitening) {
            assert!(picks(&plan).iter().all(|pick| !reserved.contains(&game_of(pick))));
        }
    }
}
