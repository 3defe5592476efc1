//! GE2E's batches: N players with M games each.

use anyhow::Result;
use chessprint_config::{Batch, Settings, misuse};
use chessprint_proto::v1::{Cut, Pick, Plan};
use chessprint_store::Seed;
use chessprint_telemetry::counted;
use rand::{Rng, seq::index};

use super::{Pool, Sampler, clocks, deal, finish};

/// A player's chance to be in a batch grows with their games, up to this many batches' worth. Equal
/// chances would show the games of small players many times as often, and they would be memorised.
const WEIGHT_CAP: usize = 16;

pub struct Style {
    trained: Pool,
    /// `None` if too few players are held out.
    held_out: Option<Pool>,
    batch: Batch,
    finish: Vec<Plan>,
}

/// `None` with fewer than two players who have enough games for a batch.
fn pool(counts: &[u32], batch: &Batch, belongs: impl Fn(u32) -> bool) -> Option<Pool> {
    let all = (0..).zip(counts.iter().map(|&games| 0..games));
    let players = all.filter(|(player, games)| games.len() >= batch.games && belongs(*player));
    Pool::new(players, WEIGHT_CAP * batch.games).filter(|pool| pool.len() >= 2)
}

/// Consecutive picks are by different players, so that every shard holds many: statistics over one player's games
/// would give that player away.
fn draw(pool: &Pool, batch: &Batch, seed: Seed) -> Plan {
    let mut rng = seed.rng();
    let chosen = pool.choose(batch.players, &mut rng);
    let (n, m) = (chosen.len(), batch.games);
    let mut picks = vec![Pick::default(); n * m];
    for (column, (player, games)) in chosen.into_iter().enumerate() {
        for (row, ordinal) in index::sample(&mut rng, games.len(), m).into_iter().enumerate() {
            let place = if rng.random_bool(batch.from_opening) { 0.0 } else { rng.random() };
            picks[row * n + column] = Pick { player, ordinal: ordinal as u32, place, game: 0 };
        }
    }
    Plan {
        players: n as u32,
        ..deal(&picks, batch.shards, Cut::OwnMoves, batch.window, clocks(batch, &mut rng))
    }
}

impl Style {
    pub fn new(counts: &[u32], held_out: &[u32], settings: &Settings) -> Result<Self> {
        let (mut batch, is_held_out) =
            (settings.batch.clone(), |player| held_out.binary_search(&player).is_ok());
        let trained_games =
            finish::trained_games(counts, &finish::reserved(counts, held_out, settings), settings);
        let Some(trained) = pool(&trained_games, &batch, |player| !is_held_out(player)) else {
            misuse!(
                "training needs 2 players with {} games each, and after train.holdout the dataset has fewer: \
                 ingest more games, or lower batch.games or train.holdout",
                batch.games
            );
        };
        if trained.len() < batch.players {
            let players = counted(trained.len(), "player");
            tracing::warn!("batches have {players} in place of {}: there are no more", batch.players);
            batch.players = trained.len();
        }
        batch.shards = batch.shards.min(batch.players * batch.games);
        let finish = finish::fitting_plans(counts, held_out, settings);
        let held_out =
            pool(counts, &batch, is_held_out).filter(|pool| pool.len() * batch.games >= batch.shards);
        Ok(Self { trained, held_out, batch, finish })
    }
}

impl Sampler for Style {
    fn shards(&self) -> usize {
        self.batch.shards
    }

    fn step(&self, step: u64, seed: Seed) -> Plan {
        draw(&self.trained, &self.batch, seed.at(step))
    }

    fn validation(&self, part: u32, seed: Seed) -> Option<Plan> {
        let plain = Batch { from_opening: 1.0, whole_seconds: 0.0, no_clocks: 0.0, ..self.batch };
        Some(draw(self.held_out.as_ref()?, &plain, seed.at(part.into())))
    }

    fn finish(&self, part: usize) -> Option<Plan> {
        self.finish.get(part).cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn sampler() -> (Style, Vec<u32>) {
        let settings = Settings::from_toml("batch = { players = 6, games = 5, shards = 4 }").unwrap();
        let counts: Vec<u32> = (0..50).collect();
        let held_out = crate::sampler::held_out(counts.len(), &settings);
        (Style::new(&counts, &held_out, &settings).unwrap(), held_out)
    }

    #[test]
    fn batches_are_n_by_m_distinct_games_of_training_players() {
        let (sampler, held_out) = sampler();
        for plan in (1..200).map(|step| sampler.step(step, Seed(1))) {
            assert_eq!(plan.shards.iter().map(|shard| shard.picks.len()).collect::<Vec<_>>(), [7, 8, 7, 8]);
            let picks: Vec<_> = plan.shards.iter().flat_map(|shard| &shard.picks).collect();
            assert_eq!(
                picks.iter().map(|pick| (pick.player, pick.ordinal)).collect::<HashSet<_>>().len(),
                30
            );
            assert_eq!(picks.iter().map(|pick| pick.player).collect::<HashSet<_>>().len(), 6);
            for (index, pick) in picks.iter().enumerate() {
                // Player p has p games.
                assert!(pick.ordinal < pick.player && !held_out.contains(&pick.player));
                assert_eq!(pick.player, picks[index % 6].player);
            }
        }
        let validation = sampler.validation(0, Seed(0)).unwrap();
        let mut validated = validation.shards.iter().flat_map(|shard| &shard.picks);
        assert!(validation.all_games == 30 && validated.all(|pick| held_out.contains(&pick.player)));
        let mut finish = sampler.finish.iter().flat_map(|plan| &plan.shards);
        assert!(finish.all(|shard| !held_out.contains(&shard.picks[0].player)));
    }

    #[test]
    fn the_games_that_calibrate_are_neither_trained_on_nor_whitened_by() {
        let (sampler, _) = sampler();
        let games = |plan: &Plan| -> Vec<_> {
            plan.shards
                .iter()
                .flat_map(|shard| &shard.picks)
                .map(|pick| (pick.player, pick.ordinal))
                .collect()
        };
        let (calibration, whitening): (Vec<_>, Vec<_>) =
            sampler.finish.iter().cloned().partition(|plan| plan.is_for_calibration);
        // Player p has p games.
        let reserved: HashSet<_> =
            calibration.iter().flat_map(games).filter(|&(player, ordinal)| ordinal + 16 >= player).collect();
        assert!(reserved.len() >= 10 * 16);
        let mut used =
            (1..200).map(|step| sampler.step(step, Seed(1))).chain(whitening).flat_map(|plan| games(&plan));
        assert!(used.all(|game| !reserved.contains(&game)));
    }
}
