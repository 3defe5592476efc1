//! The split of the players into those who are trained on and those who are held out.

use chessprint_config::{Task, Train};
use chessprint_store::Seed;
use rand::seq::SliceRandom;

/// The players kept out of training, sorted: the fraction `train.holdout`, rounded, chosen by `train.split_seed`.
pub fn held_out(players: usize, task: Task, train: &Train) -> Vec<u32> {
    let fraction = match task {
        Task::Style | Task::Moves => train.holdout,
        // It holds out games, not players.
        Task::Outcome => 0.0,
    };
    let mut order: Vec<u32> = (0..players as u32).collect();
    order.shuffle(&mut Seed(train.split_seed).of("split").rng());
    order.truncate((players as f64 * fraction).round() as usize);
    order.sort_unstable();
    order
}

/// Whether `player` is in a list that [`held_out`] made.
pub fn is_held_out(player: u32, held_out: &[u32]) -> bool {
    held_out.binary_search(&player).is_ok()
}
