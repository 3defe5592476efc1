//! How many players each selection rule removed, and how to tell the user.

use std::collections::BTreeMap;

use chessprint_config::Select;
use chessprint_telemetry::counted;
use serde::{Deserialize, Serialize};

/// The rules that remove a player, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemovalReason {
    Bot,
    Name,
    NoGames,
    TooFewGames,
    RatingDeviation,
    Rating,
    WhiteShare,
    LostShare,
    FirstGame,
    LastGame,
    /// Found by the merge, once duplicates and illegal games are gone.
    TooFewKept,
}

impl RemovalReason {
    /// What the rule objects to.
    fn describe(self, select: &Select) -> String {
        let min_games = counted(select.min_games, "game");
        match self {
            Self::Bot => "bots".into(),
            Self::Name => "left out by name".into(),
            Self::NoGames => "no game that counts".into(),
            Self::TooFewGames => format!("fewer than {min_games}"),
            Self::RatingDeviation => format!("rating deviation not below {}", select.rating_deviation_below),
            Self::Rating => not_between("mean rating", select.rating_above, select.rating_below),
            Self::WhiteShare => {
                not_between("share of games as White", select.white_share_above, select.white_share_below)
            }
            Self::LostShare => {
                not_between("share of games lost", select.lost_share_above, select.lost_share_below)
            }
            Self::FirstGame => format!("no game before {}", String::from(select.first_game_before)),
            Self::LastGame => format!("no game after {}", String::from(select.last_game_after)),
            Self::TooFewKept => format!("fewer than {min_games} without duplicates and skipped ones"),
        }
    }

    /// The settings behind the rule.
    fn settings(self) -> &'static str {
        match self {
            Self::Bot => "select.bots",
            Self::Name => "select.players or select.exclude",
            Self::NoGames => "select.speeds, since, until, rated_only or self_play",
            Self::TooFewGames | Self::TooFewKept => "select.min_games",
            Self::RatingDeviation => "select.rating_deviation_below",
            Self::Rating => "select.rating_above or rating_below",
            Self::WhiteShare => "select.white_share_above or white_share_below",
            Self::LostShare => "select.lost_share_above or lost_share_below",
            Self::FirstGame => "select.first_game_before",
            Self::LastGame => "select.last_game_after",
        }
    }
}

fn not_between(what: &str, low: f64, high: f64) -> String {
    format!("{what} not between {low} and {high}")
}

/// How many players were seen, and how many each rule removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Funnel {
    pub(crate) seen: u64,
    removed: BTreeMap<RemovalReason, u64>,
}

impl Funnel {
    /// One from which nobody has been removed yet.
    pub(crate) fn new(seen: u64) -> Self {
        Self { seen, removed: BTreeMap::new() }
    }

    pub(crate) fn remove(&mut self, reason: RemovalReason, players: u64) {
        if players > 0 {
            *self.removed.entry(reason).or_default() += players;
        }
    }

    /// Adds the counts of a funnel of other players.
    pub(crate) fn add(&mut self, other: &Self) {
        self.seen += other.seen;
        for (&reason, &players) in &other.removed {
            self.remove(reason, players);
        }
    }

    /// The players that no rule removed.
    pub fn remaining(&self) -> u64 {
        self.seen - self.removed.values().sum::<u64>()
    }

    /// One line for the players seen, one for each rule that removed any, and one for those that remain.
    pub fn lines(&self, select: &Select) -> Vec<String> {
        let players = if self.seen == 1 { "player" } else { "players" };
        let mut lines = vec![format!("{:>10} {players} seen", self.seen)];
        for (reason, players) in &self.removed {
            lines.push(format!("{players:>10} removed: {}", reason.describe(select)));
        }
        lines.push(format!("{:>10} selected", self.remaining()));
        lines
    }

    /// Why no player remains, and what to change.
    pub(crate) fn explain_empty(&self, select: &Select) -> String {
        let Some((&last_reason, _)) = self.removed.last_key_value() else {
            return "no player is left: no readable game that passes the filters names one".into();
        };
        if !select.players.is_empty() && self.removed.len() == 1 && last_reason == RemovalReason::Name {
            let names: Vec<_> = select.players.iter().map(|name| format!("{name:?}")).collect();
            return format!(
                "no player is left: {} is not among the {} seen, or is excluded. `chessprint games` shows how names are spelled",
                names.join(" or "),
                self.seen
            );
        }
        let removals: Vec<_> = self
            .removed
            .iter()
            .map(|(reason, players)| format!("{players} removed: {}", reason.describe(select)))
            .collect();
        let hint = if select.needs_census() { ", or use --select all" } else { "" };
        format!(
            "no player is left of {} seen ({}). Change {} with --set{hint}",
            self.seen,
            removals.join("; "),
            last_reason.settings()
        )
    }
}
