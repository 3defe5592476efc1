//! Which games make up each step: for every task, a pure function of counts, the settings and the step.

mod finish;
mod moves;
mod outcome;
mod style;

use std::ops::Range;

use anyhow::Result;
use chessprint_config::{Batch, Settings, Task};
use chessprint_proto::v1::{Clocks, Cut, Pick, Plan, Shard};
use chessprint_store::Seed;
use rand::{Rng, distr::weighted::WeightedIndex, seq::SliceRandom};

pub use self::finish::fitting_plans;

/// What there is to draw from.
#[derive(Default)]
pub struct SamplingIndex {
    /// Each player's number of games.
    pub counts: Vec<u32>,
    /// For outcome, the rows of the games to train on...
    pub training: Vec<u32>,
    /// ...and of those to validate and calibrate on.
    pub validation: Vec<u32>,
}

/// One task's way of choosing games.
pub trait Sampler: Send + Sync {
    /// In each batch.
    fn shards(&self) -> usize;

    /// `seed` is the same for every step.
    fn step(&self, step: u64, seed: Seed) -> Plan;

    /// A batch that is not trained on, with the clocks as they are. `None` if there are too few such games.
    fn validation(&self, part: u32, seed: Seed) -> Option<Plan>;

    /// What is fitted after training is fitted on these, up to the first `None`.
    fn finish(&self, _part: usize) -> Option<Plan> {
        None
    }
}

pub fn of_task(
    sampling_index: SamplingIndex,
    held_out: &[u32],
    settings: &Settings,
) -> Result<Box<dyn Sampler>> {
    Ok(match settings.task {
        Task::Style => Box::new(style::Style::new(&sampling_index.counts, held_out, settings)?),
        Task::Moves => Box::new(moves::Moves::new(&sampling_index.counts, held_out, settings)?),
        Task::Outcome => Box::new(outcome::Outcome::new(sampling_index, settings)?),
    })
}

/// The players kept out of training: the stated share, rounded, chosen by the split's own seed.
pub fn held_out(players: usize, settings: &Settings) -> Vec<u32> {
    let share = if settings.task == Task::Outcome { 0.0 } else { settings.train.holdout };
    let mut order: Vec<u32> = (0..players as u32).collect();
    order.shuffle(&mut Seed(settings.train.split_seed).of("split").rng());
    order.truncate((players as f64 * share).round() as usize);
    order.sort_unstable();
    order
}

/// Players, each with the ordinals of the games that may be drawn.
struct Pool {
    players: Vec<(u32, Range<u32>)>,
    chances: WeightedIndex<usize>,
}

impl Pool {
    /// A player's chance grows with their games, up to `cap`. `None` if nobody has any.
    fn new(players: impl Iterator<Item = (u32, Range<u32>)>, cap: usize) -> Option<Self> {
        let players: Vec<_> = players.filter(|(_, games)| !games.is_empty()).collect();
        let chances = WeightedIndex::new(players.iter().map(|(_, games)| games.len().min(cap))).ok()?;
        Some(Self { players, chances })
    }

    fn len(&self) -> usize {
        self.players.len()
    }

    /// So many different players, or all that there are.
    fn choose(&self, count: usize, rng: &mut impl Rng) -> Vec<(u32, Range<u32>)> {
        let mut chosen = Vec::new();
        while chosen.len() < count.min(self.len()) {
            let candidate = self.players[rng.sample(&self.chances)].clone();
            chosen.extend(Some(candidate).filter(|candidate| !chosen.contains(candidate)));
        }
        chosen
    }
}

/// How much of the clocks one batch shows.
fn clocks(batch: &Batch, rng: &mut impl Rng) -> Clocks {
    match rng.random::<f64>() {
        draw if draw < batch.no_clocks => Clocks::Hidden,
        draw if draw < batch.no_clocks + batch.whole_seconds => Clocks::WholeSeconds,
        _ => Clocks::AsRecorded,
    }
}

/// Cuts picks into nearly equal shards.
fn deal(picks: &[Pick], shards: usize, cut: Cut, window: u32, clocks: Clocks) -> Plan {
    let shard = |index: usize| {
        let picks = picks[index * picks.len() / shards..(index + 1) * picks.len() / shards].to_vec();
        Shard { picks, window, clocks: clocks.into(), cut: cut.into() }
    };
    Plan { shards: (0..shards).map(shard).collect(), all_games: picks.len() as u32, ..Plan::default() }
}
