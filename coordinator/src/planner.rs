//! Which games make up each step: a pure function of the players' counts, the settings and the step.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use chessprint_proto::v1::{Clocks, Pick, Plan, Shard};
use chessprint_store::{
    Seed, Settings, misuse,
    settings::{Batch, Train},
};
use chessprint_telemetry::{counted, traces};
use rand::{
    Rng,
    distr::weighted::WeightedIndex,
    seq::{SliceRandom, index},
};

use crate::finish;

/// A player's chance to be in a batch grows with their games, up to this many batches' worth. Equal
/// chances would show the games of small players many times as often, and they would be memorised.
const WEIGHT_CAP: usize = 16;
/// Plans that are kept, since every worker asks for a piece of each and they share its trace.
const RECENT: usize = 128;

/// The players kept out of training: the stated share, rounded, chosen by the split's own seed.
pub fn held_out(players: usize, train: &Train) -> Vec<u32> {
    let mut order: Vec<u32> = (0..players as u32).collect();
    order.shuffle(&mut Seed(train.split_seed).of("split").rng());
    order.truncate((players as f64 * train.holdout).round() as usize);
    order.sort_unstable();
    order
}

/// Players with enough games for a batch.
struct Pool {
    /// Each one's row and number of games.
    players: Vec<(u32, usize)>,
    chances: WeightedIndex<usize>,
}

pub struct Planner {
    trained: Pool,
    /// It has no shards if too few players are held out.
    validation: Plan,
    batch: Batch,
    seed: Seed,
    recent: Mutex<VecDeque<(u64, Plan)>>,
    finish: Vec<Plan>,
}

impl Pool {
    /// `None` with fewer than two players.
    fn new(counts: &[u32], batch: &Batch, belongs: impl Fn(u32) -> bool) -> Option<Self> {
        let all = (0..).zip(counts.iter().map(|&games| games as usize));
        let players: Vec<_> =
            all.filter(|&(player, games)| games >= batch.games && belongs(player)).collect();
        let chances =
            WeightedIndex::new(players.iter().map(|&(_, games)| games.min(WEIGHT_CAP * batch.games))).ok()?;
        (players.len() >= 2).then_some(Self { players, chances })
    }

    /// N different players, or all that there are, with M different games each. Consecutive picks are by different
    /// players, so that every shard holds many: statistics over one player's games would give that player away.
    fn draw(&self, batch: &Batch, seed: Seed) -> Plan {
        let (&Batch { games: m, shards, window, .. }, n) = (batch, batch.players.min(self.players.len()));
        let (mut rng, mut chosen) = (seed.rng(), Vec::with_capacity(n));
        while chosen.len() < n {
            let candidate = self.players[rng.sample(&self.chances)];
            chosen.extend(Some(candidate).filter(|candidate| !chosen.contains(candidate)));
        }
        let mut picks = vec![Pick::default(); n * m];
        for (column, &(player, games)) in chosen.iter().enumerate() {
            for (row, ordinal) in index::sample(&mut rng, games, m).into_iter().enumerate() {
                let place = if rng.random_bool(batch.from_opening) { 0.0 } else { rng.random() };
                picks[row * n + column] = Pick { player, ordinal: ordinal as u32, place };
            }
        }
        let clocks = match rng.random::<f64>() {
            draw if draw < batch.no_clocks => Clocks::Hidden,
            draw if draw < batch.no_clocks + batch.whole_seconds => Clocks::WholeSeconds,
            _ => Clocks::AsRecorded,
        };
        let shard = |index: usize| {
            let picks = picks[index * n * m / shards..(index + 1) * n * m / shards].to_vec();
            Shard { picks, window, clocks: clocks.into() }
        };
        Plan {
            players: n as u32,
            shards: (0..shards).map(shard).collect(),
            all_games: (n * m) as u32,
            ..Plan::default()
        }
    }
}

/// Some shards of a plan, if it has them.
fn piece(whole: &Plan, shards: Range<usize>) -> Option<Plan> {
    let first_game = whole.shards.get(..shards.start)?.iter().map(|shard| shard.picks.len() as u32).sum();
    Some(Plan { shards: whole.shards.get(shards)?.into(), first_game, trace: whole.trace.clone(), ..*whole })
}

impl Planner {
    pub fn new(counts: &[u32], held_out: &[u32], settings: &Settings) -> Result<Self> {
        let (mut batch, is_held_out) =
            (settings.batch.clone(), |player| held_out.binary_search(&player).is_ok());
        let trained_games =
            finish::trained_games(counts, &finish::reserved(counts, held_out, settings), settings);
        let Some(trained) = Pool::new(&trained_games, &batch, |player| !is_held_out(player)) else {
            misuse!(
                "training needs 2 players with {} games each, and after train.holdout the dataset has fewer: \
                 ingest more games, or lower batch.games or train.holdout",
                batch.games
            );
        };
        if trained.players.len() < batch.players {
            let players = counted(trained.players.len(), "player");
            tracing::warn!("batches have {players} in place of {}: there are no more", batch.players);
            batch.players = trained.players.len();
        }
        batch.shards = batch.shards.min(batch.players * batch.games);
        // The same for every seed, and with the clocks as they are.
        let (plain, seed) = (
            Batch { from_opening: 1.0, whole_seconds: 0.0, no_clocks: 0.0, ..batch },
            Seed(settings.train.split_seed),
        );
        let validation =
            Pool::new(counts, &batch, is_held_out).map(|pool| pool.draw(&plain, seed.of("validation")));
        Ok(Self {
            trained,
            validation: validation.filter(|plan| plan.all_games as usize >= batch.shards).unwrap_or_default(),
            batch,
            seed: Seed(settings.train.seed),
            recent: Mutex::default(),
            finish: finish::finish_plans(counts, held_out, settings),
        })
    }

    pub fn shards(&self) -> usize {
        self.batch.shards
    }

    /// Some shards of a step, if it has them. The first call for a step starts its trace.
    pub fn share(&self, step: u64, shards: Range<usize>) -> Option<Plan> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let at = recent.iter().position(|(planned, _)| *planned == step).unwrap_or_else(|| {
            let _root = tracing::trace_span!(parent: None, "step", step).entered();
            let plan = tracing::trace_span!("plan").in_scope(|| self.step(step));
            recent.truncate(RECENT - 1);
            recent.push_front((step, Plan { trace: traces::current(), ..plan }));
            0
        });
        piece(&recent[at].1, shards)
    }

    /// Some shards of the one batch of held-out players.
    pub fn validation(&self, shards: Range<usize>) -> Option<Plan> {
        if self.validation.shards.is_empty() {
            Some(Plan::default())
        } else {
            piece(&self.validation, shards)
        }
    }

    /// One part of the finish. It has no shards past the last.
    pub fn finish(&self, part: usize) -> Plan {
        self.finish.get(part).cloned().unwrap_or_default()
    }

    fn step(&self, step: u64) -> Plan {
        self.trained.draw(&self.batch, self.seed.of("batch").at(step))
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
        let mut validated = planner.validation.shards.iter().flat_map(|shard| &shard.picks);
        assert!(planner.validation.all_games == 30 && validated.all(|pick| held_out.contains(&pick.player)));
        let mut finish = planner.finish.iter().flat_map(|plan| &plan.shards);
        assert!(finish.all(|shard| !held_out.contains(&shard.picks[0].player)));
    }

    #[test]
    fn the_games_that_calibrate_are_neither_trained_on_nor_whitened_by() {
        let (planner, _) = planner(1);
        let games = |plan: &Plan| -> Vec<_> {
            plan.shards
                .iter()
                .flat_map(|shard| &shard.picks)
                .map(|pick| (pick.player, pick.ordinal))
                .collect()
        };
        let (calibration, whitening): (Vec<_>, Vec<_>) =
            planner.finish.iter().cloned().partition(|plan| plan.is_for_calibration);
        // Player p has p games.
        let reserved: HashSet<_> =
            calibration.iter().flat_map(games).filter(|&(player, ordinal)| ordinal + 16 >= player).collect();
        assert!(reserved.len() >= 10 * 16);
        let mut used = (1..200).map(|step| planner.step(step)).chain(whitening).flat_map(|plan| games(&plan));
        assert!(used.all(|game| !reserved.contains(&game)));
    }
}
