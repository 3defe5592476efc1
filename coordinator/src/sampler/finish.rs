//! Which games the finish is fitted on: first the whitening and the book, then the calibration.

use chessprint_config::{Calibration, Settings};
use chessprint_proto::v1::{Clocks, Pick, Plan, Shard};
use chessprint_store::Seed;
use rand::seq::{IndexedRandom, SliceRandom, index};

/// Players in one plan. Each has their own shards, so that the worker sees their games together.
const PLAN_PLAYERS: usize = 8;

/// The players whose latest `calibration.games` games are kept out of training, sorted. Each keeps at least as many
/// to be trained on, and enough for a batch.
pub fn reserved(counts: &[u32], held_out: &[u32], settings: &Settings) -> Vec<u32> {
    let needed = settings.calibration.games + settings.calibration.games.max(settings.batch.games);
    let is_fit =
        |player: &u32| counts[*player as usize] as usize >= needed && held_out.binary_search(player).is_err();
    let mut players: Vec<_> = (0..counts.len() as u32).filter(is_fit).collect();
    players.shuffle(&mut Seed(settings.train.split_seed).of("calibration").rng());
    players.truncate(settings.calibration.players);
    if players.len() < Calibration::FEWEST_PLAYERS {
        players.clear();
    }
    players.sort_unstable();
    players
}

/// Every part of the finish, in order.
pub fn fitting_plans(counts: &[u32], held_out: &[u32], settings: &Settings) -> Vec<Plan> {
    let (reserved, mut rng) =
        (reserved(counts, held_out, settings), Seed(settings.train.seed).of("finish").rng());
    let trained = trained_games(counts, &reserved, settings);
    let is_trained = |player: &u32| {
        trained[*player as usize] as usize >= settings.batch.games && held_out.binary_search(player).is_err()
    };
    let players: Vec<_> = (0..counts.len() as u32).filter(is_trained).collect();
    let chosen: Vec<_> = players.choose_multiple(&mut rng, settings.whitening.players).copied().collect();
    let some_games = |player: u32| {
        let games = trained[player as usize] as usize;
        let ordinals = index::sample(&mut rng, games, settings.whitening.games.min(games));
        shards(player, ordinals.into_iter())
    };
    let latest_games = |player: u32| {
        let first = (trained[player as usize] as usize).saturating_sub(Calibration::REFERENCE_GAMES);
        shards(player, first..counts[player as usize] as usize)
    };
    let whitening: Vec<_> = chosen.into_iter().map(some_games).collect();
    let calibration: Vec<_> = reserved.into_iter().map(latest_games).collect();
    plans(&whitening, false).chain(plans(&calibration, true)).collect()
}

/// How many of each player's games, from their first on, may be trained on.
pub fn trained_games(counts: &[u32], reserved: &[u32], settings: &Settings) -> Vec<u32> {
    let mut counts = counts.to_vec();
    reserved.iter().for_each(|&player| counts[player as usize] -= settings.calibration.games as u32);
    counts
}

/// Whole games, under each kind of clocks.
fn shards(player: u32, ordinals: impl Iterator<Item = usize>) -> [Shard; 3] {
    let picks: Vec<_> =
        ordinals.map(|ordinal| Pick { player, ordinal: ordinal as u32, ..Pick::default() }).collect();
    [Clocks::AsRecorded, Clocks::WholeSeconds, Clocks::Hidden].map(|clocks| Shard {
        picks: picks.clone(),
        clocks: clocks.into(),
        ..Shard::default()
    })
}

fn plans(players: &[[Shard; 3]], is_for_calibration: bool) -> impl Iterator<Item = Plan> {
    players.chunks(PLAN_PLAYERS).map(move |players| Plan {
        players: players.len() as u32,
        shards: players.concat(),
        is_for_calibration,
        ..Plan::default()
    })
}
