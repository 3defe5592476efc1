//! Which games make up each step: a pure function of the players' counts, the settings and the step.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Mutex, OnceLock, PoisonError},
};

use anyhow::Result;
use chessprint_proto::v1::{Clocks, Pick, Plan, Shard};
use chessprint_store::{
    Seed, Settings, misuse,
    settings::{Batch, Train, Whitening},
};
use chessprint_telemetry::counted;
use rand::{
    Rng,
    distr::weighted::WeightedIndex,
    seq::{SliceRandom, index},
};

/// A player's chance to be in a batch grows with their games, up to this many batches' worth. Equal
/// chances would show the games of small players many times as often, and they would be memorised.
const WEIGHT_CAP: usize = 16;
/// Players in one plan of the finish. Each has a shard, so that the worker sees their games together.
const FINISH_PLAYERS: usize = 16;
/// Plans that are kept, since every worker asks for a piece of each.
const RECENT: usize = 16;

/// The players kept out of training: the stated share, rounded, chosen by the split's own seed.
pub fn held_out(players: usize, train: &Train) -> Vec<u32> {
    let mut order: Vec<u32> = (0..players as u32).collect();
    order.shuffle(&mut Seed(train.split_seed).of("split").rng());
    order.truncate((players as f64 * train.holdout).round() as usize);
    order.sort_unstable();
    order
}

pub struct Planner {
    /// Each training player's row and number of games.
    players: Vec<(u32, usize)>,
    chances: WeightedIndex<usize>,
    batch: Batch,
    whitening: Whitening,
    seed: Seed,
    recent: Mutex<VecDeque<(u64, Plan)>>,
    finish: OnceLock<Vec<Plan>>,
}

impl Planner {
    pub fn new(counts: &[u32], held_out: &[u32], settings: &Settings) -> Result<Self> {
        let mut batch = settings.batch.clone();
        let trains = |&(player, games): &(u32, usize)| {
            games >= batch.games && held_out.binary_search(&player).is_err()
        };
        let players: Vec<_> = (0..).zip(counts.iter().map(|&games| games as usize)).filter(trains).collect();
        if players.len() < 2 {
            misuse!(
                "training needs 2 players with {} games each, and after train.holdout the dataset has {}: \
                 ingest more games, or lower batch.games or train.holdout",
                batch.games,
                players.len()
            );
        }
        if players.len() < batch.players {
            tracing::warn!(
                "batches have {} in place of {}: there are no more",
                counted(players.len(), "player"),
                batch.players
            );
            batch.players = players.len();
        }
        batch.shards = batch.shards.min(batch.players * batch.games);
        let chances =
            WeightedIndex::new(players.iter().map(|&(_, games)| games.min(WEIGHT_CAP * batch.games)))?;
        Ok(Self {
            players,
            chances,
            batch,
            whitening: settings.whitening.clone(),
            seed: Seed(settings.train.seed),
            recent: Mutex::default(),
            finish: OnceLock::new(),
        })
    }

    pub fn shards(&self) -> usize {
        self.batch.shards
    }

    /// Some shards of a step, if it has them.
    pub fn share(&self, step: u64, shards: Range<usize>) -> Option<Plan> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let at = recent.iter().position(|(planned, _)| *planned == step).unwrap_or_else(|| {
            recent.truncate(RECENT - 1);
            recent.push_front((step, self.step(step)));
            0
        });
        let whole = &recent[at].1;
        let first_game = whole.shards.get(..shards.start)?.iter().map(|shard| shard.picks.len() as u32).sum();
        Some(Plan { shards: whole.shards.get(shards)?.into(), first_game, ..*whole })
    }

    /// One part of the finish. It has no shards past the last.
    pub fn finish(&self, part: usize) -> Plan {
        self.finish.get_or_init(|| self.whitening_plans()).get(part).cloned().unwrap_or_default()
    }

    /// N different players with M different games each. Consecutive picks are by different players, so
    /// that every shard holds many: statistics over one player's games would give that player away.
    fn step(&self, step: u64) -> Plan {
        let Batch { players: n, games: m, shards, window, .. } = self.batch;
        let mut rng = self.seed.of("batch").at(step).rng();
        let mut chosen = Vec::with_capacity(n);
        while chosen.len() < n {
            let candidate = self.players[rng.sample(&self.chances)];
            chosen.extend(Some(candidate).filter(|candidate| !chosen.contains(candidate)));
        }
        let mut picks = vec![Pick::default(); n * m];
        for (column, &(player, games)) in chosen.iter().enumerate() {
            for (row, ordinal) in index::sample(&mut rng, games, m).into_iter().enumerate() {
                let place = if rng.random_bool(self.batch.from_opening) { 0.0 } else { rng.random() };
                picks[row * n + column] = Pick { player, ordinal: ordinal as u32, place };
            }
        }
        let clocks = match rng.random::<f64>() {
            draw if draw < self.batch.no_clocks => Clocks::Hidden,
            draw if draw < self.batch.no_clocks + self.batch.whole_seconds => Clocks::WholeSeconds,
            _ => Clocks::AsRecorded,
        };
        let shard = |index: usize| {
            let picks = picks[index * n * m / shards..(index + 1) * n * m / shards].to_vec();
            Shard { picks, window, clocks: clocks.into() }
        };
        Plan {
            players: n as u32,
            shards: (0..shards).map(shard).collect(),
            first_game: 0,
            all_games: (n * m) as u32,
        }
    }

    /// Whole games of training players, to fit the whitening on.
    fn whitening_plans(&self) -> Vec<Plan> {
        let mut rng = self.seed.of("finish").rng();
        let chosen =
            index::sample(&mut rng, self.players.len(), self.whitening.players.min(self.players.len()));
        let mut shard = |index: usize| {
            let (player, games) = self.players[index];
            let ordinals = index::sample(&mut rng, games, self.whitening.games.min(games));
            let picks =
                ordinals.into_iter().map(|ordinal| Pick { player, ordinal: ordinal as u32, place: 0.0 });
            Shard { picks: picks.collect(), ..Shard::default() }
        };
        let plan = |indices: &[usize]| Plan {
            players: indices.len() as u32,
            shards: indices.iter().copied().map(&mut shard).collect(),
            ..Plan::default()
        };
        chosen.into_vec().chunks(FINISH_PLAYERS).map(plan).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn planner(seed: u64) -> (Planner, Vec<u32>) {
        let text = format!("train.seed = {seed}\nbatch = {{ players = 6, games = 5, shards = 4 }}");
        let settings = Settings::from_toml(&text).unwrap();
        let counts: Vec<u32> = (0..50).collect();
        let held_out = held_out(counts.len(), &settings.train);
        (Planner::new(&counts, &held_out, &settings).unwrap(), held_out)
    }

    #[test]
    fn a_plan_depends_on_seed_and_step_alone() {
        let (first, _) = planner(1);
        first.step(3);
        assert_eq!(first.step(7), planner(1).0.step(7));
        assert_ne!(first.step(7), first.step(8));
        assert_ne!(first.step(7), planner(2).0.step(7));
    }

    #[test]
    fn a_fifth_is_held_out_whatever_the_training_seed() {
        assert_eq!(planner(1).1.len(), 10);
        assert_eq!(planner(1).1, planner(2).1);
    }

    #[test]
    fn batches_are_n_by_m_distinct_games_of_training_players() {
        let (planner, held_out) = planner(1);
        for plan in (1..200).map(|step| planner.step(step)) {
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
        let finish = planner.whitening_plans();
        assert!(
            finish
                .iter()
                .flat_map(|plan| &plan.shards)
                .all(|shard| !held_out.contains(&shard.picks[0].player))
        );
    }
}
