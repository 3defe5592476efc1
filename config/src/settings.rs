#![allow(missing_docs, reason = "each field is explained once, in configs/defaults.toml")]

use anyhow::Result;
use garde::Validate;
use serde::{Deserialize, Serialize};

use crate::{
    Api, Batch, Calibration, Difference, Evaluate, Habits, Identify, Loss, Model, Optimiser,
    RepertoireConfig, Runtime, Schedule, Select, Services, Sources, Train, Validation, Whitening, misuse,
};

/// The most games in one shard of a batch.
const MAX_SHARD_GAMES: usize = 1024;

/// Every setting. A function takes only the section that it needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Settings {
    pub task: Task,
    pub preset: String,
    #[garde(dive)]
    pub sources: Sources,
    #[garde(dive)]
    pub select: Select,
    #[garde(dive)]
    pub train: Train,
    #[garde(dive)]
    pub batch: Batch,
    #[garde(dive)]
    pub model: Model,
    #[garde(dive)]
    pub loss: Loss,
    #[garde(dive)]
    pub optimiser: Optimiser,
    #[garde(dive)]
    pub schedule: Schedule,
    #[garde(dive)]
    pub whitening: Whitening,
    #[garde(dive)]
    pub habits: Habits,
    #[garde(dive)]
    pub calibration: Calibration,
    #[garde(dive)]
    pub validate: Validation,
    #[garde(dive)]
    pub evaluate: Evaluate,
    #[garde(dive)]
    pub repertoire: RepertoireConfig,
    #[garde(dive)]
    pub identify: Identify,
    #[garde(dive)]
    pub runtime: Runtime,
    #[garde(dive)]
    pub services: Services,
    #[garde(dive)]
    pub api: Api,
}

/// What a run learns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// Vectors that tell players apart.
    Style,
    /// The move that a player will make.
    Moves,
    /// Who will win a game.
    Outcome,
}

impl Task {
    /// As `train` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Style => "style",
            Self::Moves => "moves",
            Self::Outcome => "outcome",
        }
    }
}

impl Settings {
    /// Every setting, in a form that `--config` takes.
    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(self)?)
    }

    /// Each setting that differs from `earlier`.
    pub fn differences(&self, earlier: &Self) -> Result<Vec<Difference>> {
        crate::differences(earlier, self)
    }

    /// Each setting as `KEY=VALUE`, the form that `--set` takes.
    pub fn assignments(&self) -> Result<Vec<String>> {
        let entries = crate::table::flatten(toml::Table::try_from(self)?);
        Ok(entries.into_iter().map(|(key, value)| format!("{key}={value}")).collect())
    }

    /// The learning rate of `step`, which counts from 1.
    pub fn learning_rate(&self, step: u64) -> f64 {
        self.optimiser.learning_rate * self.schedule.factor_at(step, self.train.steps)
    }

    /// The games, or for moves the positions, in one step.
    pub fn batch_size(&self) -> usize {
        match self.task {
            Task::Style => self.batch.players * self.batch.games,
            Task::Moves | Task::Outcome => self.batch.examples,
        }
    }

    /// Checks the rules that span several settings.
    pub(crate) fn check_together(&self) -> Result<()> {
        if self.task == Task::Style && self.batch.players < 2 {
            misuse!("batch.players must be at least 2 for style");
        }
        let games = self.batch_size();
        if games > Batch::MAX_GAMES {
            misuse!(
                "batch.players x batch.games is {games}, and at most {} games fit in a batch",
                Batch::MAX_GAMES
            );
        }
        if games.div_ceil(self.batch.shards) > MAX_SHARD_GAMES {
            misuse!(
                "at most {MAX_SHARD_GAMES} games fit in a shard: raise batch.shards to {}",
                games.div_ceil(MAX_SHARD_GAMES)
            );
        }
        if let (Some(since), Some(until)) = (self.select.since.0, self.select.until.0)
            && since > until.latest()
        {
            misuse!("select.since ({since}) is after select.until ({until})");
        }
        Ok(())
    }
}
