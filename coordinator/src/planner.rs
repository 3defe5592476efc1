//! Hands out the pieces of a sampler's plans.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use chessprint_config::Train;
use chessprint_proto::v1::Plan;
use chessprint_store::Seed;
use chessprint_telemetry::traces;

use crate::sampler::Sampler;

/// Plans that are kept, since every worker asks for a piece of each and they share its trace.
const RECENT: usize = 128;

pub struct Planner {
    sampler: Box<dyn Sampler>,
    train: Train,
    recent: Mutex<VecDeque<(u64, Plan)>>,
}

/// Some shards of a plan, if it has them.
fn piece(whole: &Plan, shards: Range<usize>) -> Option<Plan> {
    let first_game = whole.shards.get(..shards.start)?.iter().map(|shard| shard.picks.len() as u32).sum();
    Some(Plan { shards: whole.shards.get(shards)?.into(), first_game, trace: whole.trace.clone(), ..*whole })
}

impl Planner {
    pub fn new(sampler: Box<dyn Sampler>, train: &Train) -> Self {
        Self { sampler, train: train.clone(), recent: Mutex::default() }
    }

    pub fn shards(&self) -> usize {
        self.sampler.shards()
    }

    /// Some shards of a step, if it has them. The first call for a step starts its trace.
    pub fn share(&self, step: u64, shards: Range<usize>) -> Option<Plan> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let at = recent.iter().position(|(planned, _)| *planned == step).unwrap_or_else(|| {
            let _root = tracing::trace_span!(parent: None, "step", step).entered();
            let seed = Seed(self.train.seed).of("batch");
            let plan = tracing::trace_span!("plan").in_scope(|| self.sampler.step(step, seed));
            recent.truncate(RECENT - 1);
            recent.push_front((step, Plan { trace: traces::current(), ..plan }));
            0
        });
        piece(&recent[at].1, shards)
    }

    /// Some shards of a batch to validate on, which is the same for every training seed. No shards if there is none.
    pub fn validation(&self, part: u32, shards: Range<usize>) -> Option<Plan> {
        let plan = self.sampler.validation(part, Seed(self.train.split_seed).of("validation"));
        plan.map_or(Some(Plan::default()), |plan| piece(&plan, shards))
    }

    /// One part of the finish. It has no shards past the last.
    pub fn finish(&self, part: usize) -> Plan {
        self.sampler.finish(part).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use chessprint_config::Settings;

    use super::*;
    use crate::sampler::{self, SamplingIndex};

    fn planner(task: &str, seed: u64) -> (Planner, Vec<u32>) {
        let settings = Settings::from_toml(&format!("task = '{task}'\ntrain.seed = {seed}")).unwrap();
        let sampling_index = SamplingIndex {
            counts: (0..50).collect(),
            training: (0..900).collect(),
            ..SamplingIndex::default()
        };
        let held_out = sampler::held_out(50, &settings);
        (
            Planner::new(sampler::of_task(sampling_index, &held_out, &settings).unwrap(), &settings.train),
            held_out,
        )
    }

    #[test]
    fn a_plan_depends_on_seed_and_step_alone() {
        for task in ["style", "moves", "outcome"] {
            let [first, again, other] = [1, 1, 2].map(|seed| planner(task, seed).0);
            first.share(3, 0..4);
            assert_eq!(first.share(7, 0..4).unwrap(), again.share(7, 0..4).unwrap());
            assert_ne!(first.share(7, 0..4), first.share(8, 0..4));
            assert_ne!(first.share(7, 0..4), other.share(7, 0..4));
        }
    }

    #[test]
    fn a_fifth_is_held_out_whatever_the_training_seed() {
        assert_eq!(planner("style", 1).1.len(), 10);
        assert_eq!(planner("style", 1).1, planner("moves", 2).1);
    }
}
