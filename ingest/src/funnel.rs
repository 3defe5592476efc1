use std::collections::BTreeMap;

use chessprint_config::Select;
use chessprint_telemetry::counted;
use serde::{Deserialize, Serialize};

/// The rules that remove a player, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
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
    TooFewKept,
}

/// How many players were seen, and how many each rule removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Funnel {
    pub(crate) seen: u64,
    removed: BTreeMap<Removal, u64>,
}

impl Removal {
    /// What the rule objects to, and the settings behind it.
    fn describe(self, select: &Select) -> (String, &'static str) {
        let outside = |what, low: f64, high: f64| format!("{what} not between {low} and {high}");
        let min_games = counted(select.min_games, "game");
        match self {
            Self::Bot => ("bots".into(), "select.bots"),
            Self::Name => ("left out by name".into(), "select.players or select.exclude"),
            Self::NoGames => {
                ("no game that counts".into(), "select.speeds, since, until, rated_only or self_play")
            }
            Self::TooFewGames => (format!("fewer than {min_games}"), "select.min_games"),
            Self::RatingDeviation => (
                format!("rating deviation not below {}", select.rating_deviation_below),
                "select.rating_deviation_below",
            ),
            Self::Rating => (
                outside("mean rating", select.rating_above, select.rating_below),
                "select.rating_above or rating_below",
            ),
            Self::WhiteShare => (
                outside("share of games as White", select.white_share_above, select.white_share_below),
                "select.white_share_above or white_share_below",
            ),
            Self::LostShare => (
                outside("share of games lost", select.lost_share_above, select.lost_share_below),
                "select.lost_share_above or lost_share_below",
            ),
            Self::FirstGame => (
                format!("no game before {}", String::from(select.first_game_before)),
                "select.first_game_before",
            ),
            Self::LastGame => {
                (format!("no game after {}", String::from(select.last_game_after)), "select.last_game_after")
            }
            Self::TooFewKept => {
                (format!("fewer than {min_games} without duplicates and skipped ones"), "select.min_games")
            }
        }
    }
}

impl Funnel {
    pub(crate) fn remove(&mut self, rule: Removal, players: u64) {
        if players > 0 {
            *self.removed.entry(rule).or_default() += players;
        }
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.seen += other.seen;
        other.removed.iter().for_each(|(&rule, &players)| self.remove(rule, players));
    }

    /// The players that no rule removed.
    pub fn left(&self) -> u64 {
        self.seen - self.removed.values().sum::<u64>()
    }

    /// One line for the players seen, one for each rule that removed any, and one for those left.
    pub fn lines(&self, select: &Select) -> Vec<String> {
        let removals = self
            .removed
            .iter()
            .map(|(rule, players)| format!("{players:>10} removed: {}", rule.describe(select).0));
        let seen = format!("{:>10} players seen", self.seen);
        [seen].into_iter().chain(removals).chain([format!("{:>10} selected", self.left())]).collect()
    }

    /// Why nobody is left, and what to change.
    pub(crate) fn explain_nobody(&self, select: &Select) -> String {
        let Some((last, _)) = self.removed.last_key_value() else {
            return "no player is left: no readable game that passes the filters names one".into();
        };
        if !select.players.is_empty() && self.removed.len() == 1 && *last == Removal::Name {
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
            .map(|(rule, players)| format!("{players} removed: {}", rule.describe(select).0))
            .collect();
        let hint = if select.needs_census() { ", or use --select all" } else { "" };
        format!(
            "no player is left of {} seen ({}). Change {} with --set{hint}",
            self.seen,
            removals.join("; "),
            last.describe(select).1
        )
    }
}
