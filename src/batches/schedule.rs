//! Which games make up each batch of one rank.

use std::ops::Range;

use anyhow::{Context, Result};
use chessprint_config::{Settings, misuse};
use chessprint_coordinator::{Planner, SamplingIndex, held_out};
use chessprint_proto::v1::{Pick, Plan, Shard};

use crate::{BatchSplit, BatchesRequest, Task};

pub struct Schedule {
    kind: Kind,
    /// This rank's.
    pub shards: Range<usize>,
    pub last_step: u64,
    pub held_out: Vec<u32>,
    /// Each player's first row in the seats table, and then the number of rows.
    first_seats: Vec<u64>,
}

enum Kind {
    Training(Planner),
    Validation(Planner),
    /// In the order of the seats table.
    All {
        seats_per_step: u64,
        all_shards: u64,
    },
}

impl Schedule {
    pub fn new(request: &BatchesRequest, index: SamplingIndex, settings: &Settings) -> Result<Self> {
        let BatchesRequest { task, rank, world_size, split, .. } = *request;
        let held_out = held_out(index.counts.len(), task, &settings.train);
        let mut first_seats = vec![0];
        let mut seats = 0;
        for &games in &index.counts {
            seats += u64::from(games);
            first_seats.push(seats);
        }
        let kind = match split {
            BatchSplit::Train => Kind::Training(Planner::for_task(index, &held_out, settings)?),
            BatchSplit::Validation => Kind::Validation(Planner::for_task(index, &held_out, settings)?),
            BatchSplit::All if task != Task::Style => misuse!("the split `all` is only for style"),
            BatchSplit::All => Kind::All {
                seats_per_step: settings.batch_size() as u64,
                all_shards: settings.batch.shards as u64,
            },
        };
        let (all_shards, last_step) = match kind {
            Kind::Training(ref planner) => (planner.shards(), settings.train.steps),
            Kind::Validation(ref planner) => (planner.shards(), settings.validate.batches.into()),
            Kind::All { seats_per_step, .. } => (settings.batch.shards, seats.div_ceil(seats_per_step)),
        };
        if world_size > all_shards {
            misuse!("a batch has {all_shards} examples, which is too few for {world_size} ranks");
        }
        let shards = rank * all_shards / world_size..(rank + 1) * all_shards / world_size;
        let schedule = Self { kind, shards, last_step, held_out, first_seats };
        if schedule.plan(1)?.shards.is_empty() {
            misuse!("too few games are kept out to validate on: raise train.holdout or train.reserve");
        }
        Ok(schedule)
    }

    pub fn player_count(&self) -> usize {
        self.first_seats.len() - 1
    }

    /// The row in the seats table of one of a player's games.
    pub fn seat_of(&self, pick: &Pick) -> u64 {
        self.first_seats[pick.player as usize] + u64::from(pick.ordinal)
    }

    /// This rank's shards of a step, which counts from 1.
    pub fn plan(&self, step: u64) -> Result<Plan> {
        let shards = self.shards.clone();
        let plan = match self.kind {
            Kind::Training(ref planner) => planner.training_plan(step, shards),
            Kind::Validation(ref planner) => planner.validation_plan((step - 1) as u32, shards),
            Kind::All { seats_per_step, all_shards } => {
                let first = (step - 1) * seats_per_step;
                let seats = seats_per_step.min(self.first_seats[self.player_count()] - first);
                let start_of = |shard: usize| first + shard as u64 * seats / all_shards;
                let shards = shards.map(|shard| self.whole_games(start_of(shard)..start_of(shard + 1)));
                Some(Plan { shards: shards.collect(), ..Plan::default() })
            }
        };
        let mut plan = plan.context("a batch has fewer shards than were planned")?;
        for shard in &mut plan.shards {
            shard.wants_rows = true;
        }
        Ok(plan)
    }

    fn whole_games(&self, seats: Range<u64>) -> Shard {
        let mut picks = Vec::new();
        for seat in seats {
            let player = self.first_seats.partition_point(|&first| first <= seat) - 1;
            let ordinal = (seat - self.first_seats[player]) as u32;
            picks.push(Pick { player: player as u32, ordinal, ..Pick::default() });
        }
        Shard { picks, ..Shard::default() }
    }
}
