//! The sections that say which games are read, and which players are kept.
#![allow(missing_docs, reason = "each field is explained once, in configs/defaults.toml")]

use anyhow::Result;
use chessprint_games::{Date, PlayerId, Speed};
use garde::Validate;
use serde::{Deserialize, Serialize};

use crate::{limits::within, misuse};

/// `[sources]`: reading and downloading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Sources {
    pub default: Vec<String>,
    pub max_games: u64,
    pub allow_partial: bool,
    pub checksums: bool,
    pub encoding: String,
    pub cache: String,
    pub retries: u32,
    #[garde(custom(within(0.0, 60.0)))]
    pub retry_seconds: f64,
    #[garde(custom(within(0.0, 3600.0)))]
    pub throttled_seconds: f64,
    pub lichess_dumps: String,
    pub lichess_api: String,
    #[garde(custom(within(1, 1024)))]
    pub lichess_connections: usize,
    pub hf_api: String,
    pub chesscom_api: String,
    pub contact: String,
    /// No setting, but what a service adds for the games that it is sent.
    #[serde(skip)]
    pub limits: Option<InputLimits>,
}

/// A source past one of these is refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InputLimits {
    /// After any one layer of compression has been removed.
    pub unpacked_mib: u64,
    pub games: u64,
}

impl Sources {
    /// Whether any of the settings that have flags is not at its default.
    pub fn changes_reading(&self) -> bool {
        self.max_games > 0 || self.allow_partial || !self.encoding.is_empty() || !self.cache.is_empty()
    }
}

/// `[select]`: the criteria that a game and a player must meet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Select {
    pub rule: Rule,
    #[garde(custom(within(1, 4_000_000_000)))]
    pub min_games: u32,
    pub max_games: u32,
    pub stop_early: bool,
    pub speeds: Vec<Speed>,
    pub since: DateBound,
    pub until: DateBound,
    pub rated_only: bool,
    pub bots: bool,
    pub self_play: bool,
    pub rating_above: f64,
    pub rating_below: f64,
    pub rating_deviation_below: f64,
    pub white_share_above: f64,
    pub white_share_below: f64,
    pub lost_share_above: f64,
    pub lost_share_below: f64,
    pub first_game_before: DateBound,
    pub last_game_after: DateBound,
    pub players: Vec<String>,
    pub exclude: String,
    pub pseudonymise: String,
}

/// A named set of criteria, from configs/select.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    Active,
    Thesis,
    All,
}

/// A year, a month or a day; or the empty string for no bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DateBound(pub Option<Date>);

impl TryFrom<String> for DateBound {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Date::parse(text.as_bytes()) {
            None if text.is_empty() => Ok(Self(None)),
            Some(date) if date.to_string() == text.replace(['.', '/'], "-") => Ok(Self(Some(date))),
            _ => Err("expected a date such as 2022, 2022-03 or 2022-03-05"),
        }
    }
}

impl From<DateBound> for String {
    fn from(bound: DateBound) -> Self {
        bound.0.map(|date| date.to_string()).unwrap_or_default()
    }
}

impl Select {
    /// Refuses criteria that nobody meets, and that could be mistaken for no criteria at all.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(name) = self.players.iter().find(|name| PlayerId::spelling(name).is_none()) {
            misuse!("{name:?} in --player or select.players stands for nobody: a player needs a name");
        }
        for (key, bound) in [
            ("rating_above", self.rating_above),
            ("white_share_above", self.white_share_above),
            ("lost_share_above", self.lost_share_above),
        ] {
            if bound == f64::INFINITY {
                misuse!("select.{key} = inf: expected a finite number, or -inf for no bound");
            }
        }
        for (key, bound) in [
            ("rating_below", self.rating_below),
            ("rating_deviation_below", self.rating_deviation_below),
            ("white_share_below", self.white_share_below),
            ("lost_share_below", self.lost_share_below),
        ] {
            if bound == f64::NEG_INFINITY {
                misuse!("select.{key} = -inf: expected a finite number, or inf for no bound");
            }
        }
        Ok(())
    }

    /// Whether any day from `first` to `last` lies between `since` and `until`.
    pub fn overlaps(&self, first: Date, last: Date) -> bool {
        let is_dated = first != Date::UNKNOWN;
        let ends_late_enough = self.since.0.is_none_or(|since| is_dated && last.latest() >= since);
        let starts_early_enough = self.until.0.is_none_or(|until| is_dated && first <= until.latest());
        ends_late_enough && starts_early_enough
    }

    /// The same, without real names where pseudonyms are wanted.
    pub fn for_storing(&self) -> Self {
        let mut stored = self.clone();
        if !self.pseudonymise.is_empty() {
            stored.players.fill("(hidden)".into());
        }
        stored
    }

    /// Whether anything is asked of a player that only a census of their games can tell.
    pub fn needs_census(&self) -> bool {
        let bounds = [
            self.rating_above,
            self.rating_below,
            self.rating_deviation_below,
            self.white_share_above,
            self.white_share_below,
            self.lost_share_above,
            self.lost_share_below,
        ];
        self.min_games > 1
            || bounds.iter().any(|bound| bound.is_finite())
            || self.first_game_before.0.is_some()
            || self.last_game_after.0.is_some()
    }
}
