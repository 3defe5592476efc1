//! Gives each worker its shards of a sampler's plans. A plan lists the games of one batch, shard by shard.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use chessprint_config::{Settings, Train};
use chessprint_proto::v1::Plan;
use chessprint_store::Seed;
use chessprint_telemetry::traces;

use crate::sampler::{self, Sampler, SamplingIndex};

/// Recent plans are kept, since every worker asks for a slice of each, and they share its trace.
const CACHED_PLANS: usize = 128;

/// The batches of one run.
pub struct Planner {
    sampler: Box<dyn Sampler>,
    training_seed: Seed,
    /// It is the same for every `train.seed`.
    validation_seed: Seed,
    /// The newest first.
    cache: Mutex<VecDeque<CachedPlan>>,
}

struct CachedPlan {
    step: u64,
    plan: Plan,
}

impl Planner {
    /// For the task of `settings`. `held_out` are the players who are kept out of training, sorted.
    pub fn for_task(index: SamplingIndex, held_out: &[u32], settings: &Settings) -> Result<Self> {
        Ok(Self::new(sampler::for_task(index, held_out, settings)?, &settings.train))
    }

    fn new(sampler: Box<dyn Sampler>, train: &Train) -> Self {
        Self {
            sampler,
            training_seed: Seed(train.seed).of("batch"),
            validation_seed: Seed(train.split_seed).of("validation"),
            cache: Mutex::default(),
        }
    }

    /// How many shards each batch has.
    pub fn shards(&self) -> usize {
        self.sampler.shards()
    }

    /// Some shards of a step, if it has them. The first call for a step starts its trace.
    pub fn training_plan(&self, step: u64, shards: Range<usize>) -> Option<Plan> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = cache.iter().find(|cached| cached.step == step) {
            return slice(&cached.plan, shards);
        }
        let plan = self.plan_step(step);
        cache.truncate(CACHED_PLANS - 1);
        cache.push_front(CachedPlan { step, plan });
        slice(&cache[0].plan, shards)
    }

    /// Some shards of a validation batch, if it has them. An empty plan if there is nothing to validate on.
    pub fn validation_plan(&self, part: u32, shards: Range<usize>) -> Option<Plan> {
        match self.sampler.validation_plan(part, self.validation_seed) {
            Some(plan) => slice(&plan, shards),
            None => Some(Plan::default()),
        }
    }

    /// One part of the games for post-training fitting. An empty plan after the last part.
    pub fn fitting_plan(&self, part: usize) -> Plan {
        self.sampler.fitting_plan(part).unwrap_or_default()
    }

    /// How many parts the post-training fitting has.
    pub fn fitting_parts(&self) -> u32 {
        (0..).map_while(|part| self.sampler.fitting_plan(part)).count() as u32
    }

    /// The whole plan of a step, which carries the root of the step's trace.
    fn plan_step(&self, step: u64) -> Plan {
        let _root = tracing::trace_span!(parent: None, "step", step).entered();
        let plan =
            tracing::trace_span!("plan").in_scope(|| self.sampler.training_plan(step, self.training_seed));
        Plan { trace: traces::current(), ..plan }
    }
}

/// Some shards of a plan, if it has them.
fn slice(whole: &Plan, shards: Range<usize>) -> Option<Plan> {
    let earlier_shards = whole.shards.get(..shards.start)?;
    let first_game = earlier_shards.iter().map(|shard| shard.picks.len() as u32).sum();
    Some(Plan { shards: whole.shards.get(shards)?.into(), first_game, trace: whole.trace.clone(), ..*whole })
}

#[cfg(test)]
mod tests {
    use chessprint_config::Settings;

    use super::*;
    use crate::sampler::{self, SamplingIndex};

    const PLAYERS: u32 = 50;

    fn settings(task: &str, seed: u64) -> Settings {
        Settings::from_toml(&format!("task = '{task}'\ntrain.seed = {seed}")).unwrap()
    }

    fn held_out(settings: &Settings) -> Vec<u32> {
        sampler::held_out(PLAYERS as usize, settings.task, &settings.train)
    }

    fn planner(task: &str, seed: u64) -> Planner {
        let settings = settings(task, seed);
        let index = SamplingIndex {
            counts: (0..PLAYERS).collect(),
            training: (0..900).collect(),
            validation: Vec::new(),
        };
        Planner::new(sampler::for_task(index, &held_out(&settings), &settings).unwrap(), &settings.train)
    }

    #[test]
    fn a_plan_depends_on_seed_and_step_alone() {
        for task in ["style", "moves", "outcome"] {
            let first = planner(task, 1);
            let same_seed = planner(task, 1);
            let other_seed = planner(task, 2);
            first.training_plan(3, 0..4);
            assert_eq!(first.training_plan(7, 0..4).unwrap(), same_seed.training_plan(7, 0..4).unwrap());
            assert_ne!(first.training_plan(7, 0..4), first.training_plan(8, 0..4));
            assert_ne!(first.training_plan(7, 0..4), other_seed.training_plan(7, 0..4));
        }
    }

    #[test]
    fn a_fifth_is_held_out_whatever_the_training_seed() {
        assert_eq!(held_out(&settings("style", 1)).len(), 10);
        assert_eq!(held_out(&settings("style", 1)), held_out(&settings("moves", 2)));
    }
}
