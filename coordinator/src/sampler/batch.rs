//! The parts of making a batch that all tasks share.

use chessprint_config::Batch;
use chessprint_proto::v1::{Clocks, Cut, Pick, Plan, Shard};
use rand::Rng;

/// The settings, with no more shards than examples, so that no shard is empty.
pub fn with_shards_limited_to_examples(batch: &Batch) -> Batch {
    Batch { shards: shards_of_examples(batch), ..*batch }
}

/// The shards of a batch of moves or of outcomes.
pub fn shards_of_examples(batch: &Batch) -> usize {
    batch.shards.min(batch.examples)
}

/// Draws how much of the clocks one batch shows.
pub fn sample_clocks(batch: &Batch, rng: &mut impl Rng) -> Clocks {
    let draw: f64 = rng.random();
    if draw < batch.no_clocks {
        Clocks::Hidden
    } else if draw < batch.no_clocks + batch.whole_seconds {
        Clocks::WholeSeconds
    } else {
        Clocks::AsRecorded
    }
}

/// Makes a plan of `picks`, cut into nearly equal shards.
pub fn split_into_shards(picks: &[Pick], shard_count: usize, cut: Cut, window: u32, clocks: Clocks) -> Plan {
    let mut shards = Vec::with_capacity(shard_count);
    for index in 0..shard_count {
        let start = index * picks.len() / shard_count;
        let end = (index + 1) * picks.len() / shard_count;
        shards.push(Shard {
            picks: picks[start..end].to_vec(),
            window,
            clocks: clocks.into(),
            cut: cut.into(),
            wants_rows: false,
        });
    }
    Plan { shards, all_games: picks.len() as u32, ..Plan::default() }
}
