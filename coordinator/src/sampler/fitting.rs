//! The games for a style model's post-training fitting: first the whitening, books and habits, then the calibration.

use chessprint_config::{Calibration, Settings};
use chessprint_proto::v1::{Clocks, Pick, Plan, Shard};
use chessprint_store::Seed;
use rand::seq::{IndexedRandom, SliceRandom, index};

use super::split::is_held_out;

/// Each has their own shards, so that the worker sees their games together.
const PLAYERS_PER_PLAN: usize = 8;
/// A player has one shard for each of these, all with the same games.
const CLOCK_VARIANTS: [Clocks; 3] = [Clocks::AsRecorded, Clocks::WholeSeconds, Clocks::Hidden];

type PlayerShards = [Shard; CLOCK_VARIANTS.len()];

/// Which games are kept out of training, for the calibration.
pub struct CalibrationSplit {
    /// The players whose latest `calibration.games` games are kept out, sorted.
    players: Vec<u32>,
    /// For every player, how many of their games, from the first on, may be trained on.
    pub trainable_counts: Vec<u32>,
}

impl CalibrationSplit {
    pub fn new(counts: &[u32], held_out: &[u32], settings: &Settings) -> Self {
        let calibration = &settings.calibration;
        // A player must keep at least as many games to train on as they give up, and enough for a batch.
        let min_games = calibration.games + calibration.games.max(settings.batch.games);
        let mut players = training_players(counts, held_out, min_games);
        players.shuffle(&mut Seed(settings.train.split_seed).of("calibration").rng());
        players.truncate(calibration.players);
        if players.len() < Calibration::FEWEST_PLAYERS {
            players.clear();
        }
        players.sort_unstable();

        let mut trainable_counts = counts.to_vec();
        for &player in &players {
            trainable_counts[player as usize] -= calibration.games as u32;
        }
        Self { players, trainable_counts }
    }
}

/// Every part of post-training fitting, in order. `counts` are each player's games, and `held_out` is sorted.
pub fn fitting_plans(counts: &[u32], held_out: &[u32], settings: &Settings) -> Vec<Plan> {
    let split = CalibrationSplit::new(counts, held_out, settings);
    let whitening = whitening_shards(&split.trainable_counts, held_out, settings);
    let calibration = calibration_shards(counts, &split);
    plans(&whitening, false).chain(plans(&calibration, true)).collect()
}

/// The players who are not held out, and have at least `min_games` games.
fn training_players(counts: &[u32], held_out: &[u32], min_games: usize) -> Vec<u32> {
    (0..counts.len() as u32)
        .filter(|&player| counts[player as usize] as usize >= min_games && !is_held_out(player, held_out))
        .collect()
}

/// Random training games of random training players, each one's oldest first.
fn whitening_shards(trainable_counts: &[u32], held_out: &[u32], settings: &Settings) -> Vec<PlayerShards> {
    let mut rng = Seed(settings.train.seed).of("finish").rng();
    let candidates = training_players(trainable_counts, held_out, settings.batch.games);
    let players: Vec<_> = candidates.choose_multiple(&mut rng, settings.whitening.players).copied().collect();
    let mut shards = Vec::new();
    for player in players {
        let games = trainable_counts[player as usize] as usize;
        let mut ordinals = index::sample(&mut rng, games, settings.whitening.games.min(games)).into_vec();
        ordinals.sort_unstable();
        shards.push(player_shards(player, ordinals.into_iter()));
    }
    shards
}

/// For each calibration player, their latest training games as references, and then those that were kept out.
fn calibration_shards(counts: &[u32], split: &CalibrationSplit) -> Vec<PlayerShards> {
    let mut shards = Vec::new();
    for &player in &split.players {
        let trainable = split.trainable_counts[player as usize] as usize;
        let first = trainable.saturating_sub(Calibration::REFERENCE_GAMES);
        shards.push(player_shards(player, first..counts[player as usize] as usize));
    }
    shards
}

/// Whole games, not windows of them.
fn player_shards(player: u32, ordinals: impl Iterator<Item = usize>) -> PlayerShards {
    let picks: Vec<_> =
        ordinals.map(|ordinal| Pick { player, ordinal: ordinal as u32, ..Pick::default() }).collect();
    CLOCK_VARIANTS.map(|clocks| Shard { picks: picks.clone(), clocks: clocks.into(), ..Shard::default() })
}

fn plans(players: &[PlayerShards], is_for_calibration: bool) -> impl Iterator<Item = Plan> {
    players.chunks(PLAYERS_PER_PLAN).map(move |players| Plan {
        players: players.len() as u32,
        shards: players.concat(),
        is_for_calibration,
        ..Plan::default()
    })
}
