//! The sections that decide what training computes, apart from the network and the schedule.
#![allow(missing_docs, reason = "each field is explained once, in configs/defaults.toml")]

use chessprint_games::Span;
use garde::Validate;
use serde::{Deserialize, Serialize};

use crate::{DateBound, limits::within};

/// `[train]`: how long to train, and what is kept out of training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Train {
    #[garde(custom(within(1, 1_000_000_000)))]
    pub steps: u64,
    pub seed: u64,
    #[garde(custom(within(0.0, 0.99)))]
    pub holdout: f64,
    pub split_seed: u64,
    pub test_since: DateBound,
    #[garde(custom(within(0.0, 0.9)))]
    pub reserve: f64,
    #[garde(custom(within(0.0, 1.0)))]
    pub shrinkage: f64,
}

impl Train {
    /// How many of a player's games, from their first on, a move model may be trained on.
    pub fn unreserved(&self, games: u32) -> u32 {
        let reserved = (f64::from(games) * self.reserve).ceil() as u32;
        (games - reserved).max(games.min(1))
    }
}

/// `[batch]`: the games of one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    #[garde(custom(within(1, 4096)))]
    pub players: usize,
    #[garde(custom(within(2, 1024)))]
    pub games: usize,
    #[garde(custom(within(1, Self::MAX_GAMES)))]
    pub examples: usize,
    #[garde(custom(within(1, 1024)))]
    pub shards: usize,
    #[garde(custom(within(0, Span::MAX_LENGTH)))]
    pub window: u32,
    #[garde(custom(within(0.0, 1.0)))]
    pub from_opening: f64,
    #[garde(custom(within(0.0, 1.0)))]
    pub whole_seconds: f64,
    #[garde(custom(within(0.0, 1.0)))]
    pub no_clocks: f64,
}

impl Batch {
    /// The most games in one step.
    pub const MAX_GAMES: usize = 16_384;
}

/// `[loss]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Loss {
    pub reduction: Reduction,
    #[garde(custom(within(0.0, 100.0)))]
    pub outcome_weight: f64,
    pub custom: String,
}

/// How the games' losses are combined.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reduction {
    Mean,
    Sum,
}

/// `[optimiser]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Optimiser {
    pub kind: OptimiserKind,
    #[garde(custom(within(0.0, 1e3)))]
    pub learning_rate: f64,
    #[garde(custom(within(0.0, 1.0)))]
    pub base_rate: f64,
    #[garde(custom(within(0.0, 0.9999)))]
    pub momentum: f64,
    #[garde(custom(within(0.0, 0.999_999)))]
    pub beta2: f64,
    #[garde(custom(within(1e-30, 1.0)))]
    pub epsilon: f64,
    #[garde(custom(within(0.0, 1e3)))]
    pub weight_decay: f64,
    #[garde(custom(within(1e-9, f64::INFINITY)))]
    pub clip: f64,
}

/// The rule by which gradients change the weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OptimiserKind {
    AdamW,
    Sgd,
}

/// `[whitening]`: the linear map that is fitted to a style network's vectors after training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Whitening {
    pub players: usize,
    #[garde(custom(within(2, 1024)))]
    pub games: usize,
    #[garde(custom(within(1e-6, 1.0)))]
    pub shrinkage: f64,
}

/// `[habits]`: parts of a player's vector that are fitted after training, beside the network's and the repertoire.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Habits {
    #[garde(custom(within(0, 512)))]
    pub clock: usize,
    #[garde(custom(within(0, 512)))]
    pub moves: usize,
    #[garde(custom(within(0, 512)))]
    pub structure: usize,
    pub setups: bool,
}

/// `[calibration]`: the map from scores to probabilities that is fitted after training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    #[garde(custom(within(0, 1000)))]
    pub players: usize,
    #[garde(custom(within(1, Self::REFERENCE_GAMES)))]
    pub games: usize,
}

impl Calibration {
    /// With fewer players the fit would be noise, so there is none and their games are trained on.
    pub const FEWEST_PLAYERS: usize = 10;
    /// The most games on the larger side of a comparison.
    pub const REFERENCE_GAMES: usize = 64;
}

/// `[validate]`: measuring on held-out games during training, and early stopping.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Validation {
    pub every: u64,
    pub each_epoch: bool,
    #[garde(custom(within(1, 4096)))]
    pub batches: u32,
    pub patience: u32,
    pub from_ply: usize,
}
