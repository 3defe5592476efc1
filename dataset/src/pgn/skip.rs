//! Games that are left out, and the tally of them that the user is shown.

use std::collections::BTreeMap;

use chessprint_telemetry::{counted, metrics};
use serde::{Deserialize, Serialize};

/// How many skipped games are named in warnings.
const MAX_EXAMPLES: usize = 5;

/// Why a game is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    /// A move is illegal, ambiguous or unreadable.
    IllegalMove,
    /// Not standard chess from the usual position.
    Variant,
    /// The input, a comment or a variation ends before the game does.
    Truncated,
    /// Longer than [`MAX_GAME`](crate::pgn::MAX_GAME) or [`MAX_TAG`](crate::pgn::MAX_TAG).
    TooLarge,
    /// The same game was read before.
    Duplicate,
}

/// A game that is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    /// The kind of fault.
    pub reason: SkipReason,
    /// Where or what it is, such as `6. O-O`.
    pub detail: String,
}

/// Counts of skipped games, and descriptions of the first few.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkipTally {
    /// By reason.
    pub counts: BTreeMap<SkipReason, u64>,
    examples: Vec<String>,
}

impl SkipReason {
    /// As messages name it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::IllegalMove => "illegal move",
            Self::Variant => "variant",
            Self::Truncated => "truncated",
            Self::TooLarge => "too large",
            Self::Duplicate => "duplicate",
        }
    }

    /// As JSON and metrics name it.
    pub fn key(self) -> &'static str {
        match self {
            Self::IllegalMove => "illegal_move",
            Self::Variant => "variant",
            Self::Truncated => "truncated",
            Self::TooLarge => "too_large",
            Self::Duplicate => "duplicate",
        }
    }

    pub(super) fn with_detail(self, detail: impl Into<String>) -> Skip {
        Skip { reason: self, detail: detail.into() }
    }
}

impl SkipTally {
    /// Counts games without naming them.
    pub fn count(&mut self, reason: SkipReason, games: u64) {
        if games > 0 {
            *self.counts.entry(reason).or_default() += games;
            metrics::GAMES_SKIPPED_TOTAL.with_label_values(&[reason.key()]).inc_by(games as f64);
        }
    }

    /// Counts game number `game` of `source`, and keeps it as an example if there is room.
    pub fn note(&mut self, source: &str, game: u64, skip: &Skip) {
        self.count(skip.reason, 1);
        if self.examples.len() < MAX_EXAMPLES {
            self.examples.push(format!("{source}, game {game}: {}: {}", skip.reason.as_str(), skip.detail));
        }
    }

    /// Adds another tally to this one.
    pub fn absorb(&mut self, other: &Self) {
        for (&reason, &games) in &other.counts {
            *self.counts.entry(reason).or_default() += games;
        }
        let room = MAX_EXAMPLES.saturating_sub(self.examples.len());
        self.examples.extend(other.examples.iter().take(room).cloned());
    }

    /// The counts in a phrase, if any game was skipped.
    pub fn summary(&self) -> Option<String> {
        let total: u64 = self.counts.values().sum();
        if total == 0 {
            return None;
        }
        let reasons: Vec<_> =
            self.counts.iter().map(|(reason, games)| format!("{games} {}", reason.as_str())).collect();
        Some(format!("skipped {} ({})", counted(total, "game"), reasons.join(", ")))
    }

    /// Logs the examples and the counts.
    pub fn warn(&self) {
        for example in &self.examples {
            tracing::warn!("skipped {example}");
        }
        if let Some(summary) = self.summary() {
            tracing::warn!("{summary}");
        }
    }
}
