//! The sections that say how a trained model is measured and used.
#![allow(missing_docs, reason = "each field is explained once, in configs/defaults.toml")]

use garde::Validate;
use serde::{Deserialize, Serialize};

use crate::limits::{not_empty, within};

/// `[evaluate]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Evaluate {
    pub quick: bool,
    #[garde(custom(within(1, 1_000_000)))]
    pub reference_games: usize,
    #[garde(custom(not_empty), inner(custom(within(1, 1_000_000))))]
    pub query_games: Vec<usize>,
    #[garde(custom(within(2, 1_000_000)))]
    pub pool: usize,
    pub conditions: Vec<Condition>,
    #[garde(custom(within(1, 10_000_000)))]
    pub positions: usize,
    #[garde(inner(custom(within(1, 1_000_000))))]
    pub fewer_references: Vec<usize>,
    #[garde(inner(custom(within(0, 1000))))]
    pub plies: Vec<usize>,
    #[garde(custom(within(1, 10_000_000)))]
    pub games: usize,
}

/// `[repertoire]`: how far a player's past openings shift a move model's predictions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct RepertoireConfig {
    pub enabled: bool,
    #[garde(custom(within(1.0, f64::INFINITY)))]
    pub half_life: f64,
    #[garde(custom(within(1e-3, 1e6)))]
    pub network_games: f64,
    #[garde(custom(within(0.0, 10.0)))]
    pub setup_power: f64,
    #[garde(custom(within(0.0, 10.0)))]
    pub move_power: f64,
}

/// `[identify]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
pub struct Identify {
    #[garde(custom(within(1e-9, 1.0 - 1e-9)))]
    pub prior: f64,
    #[garde(skip)]
    pub exact: bool,
}

impl Identify {
    /// Fails if a field is out of its range.
    pub fn check(&self) -> anyhow::Result<()> {
        crate::limits::check(self)
    }
}

/// A change to the games of an evaluation, on both sides. The last five have the names of the thesis's table 4.3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Unchanged,
    Shuffled,
    OpeningHidden,
    WholeSeconds,
    BoardOnly,
    ClockOnly,
    NoLowTime,
    NoMoveTime,
    NoOppClock,
    NoOppClockPercent,
    NoPostClockPercent,
}

impl Condition {
    /// Whether it says nothing of a model that reads no clocks, or of games that have none.
    pub fn is_about_clocks(self) -> bool {
        self >= Self::WholeSeconds
    }

    /// In words.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unchanged => "queries later than references",
            Self::Shuffled => "games split at random",
            Self::OpeningHidden => "first 15 moves hidden",
            Self::WholeSeconds => "clocks in whole seconds",
            Self::BoardOnly => "board only",
            Self::ClockOnly => "clock only",
            Self::NoLowTime => "without the mark of time trouble",
            Self::NoMoveTime => "without the time spent on a move",
            Self::NoOppClock => "without the opponent's clock",
            Self::NoOppClockPercent => "without the opponent's share of time left",
            Self::NoPostClockPercent => "without their own share of time left",
        }
    }
}
