use serde::{Deserialize, Serialize};

use super::sections;

sections! {
    pub struct Evaluate {
        pub reference_games: usize,
        pub query_games: Vec<usize>,
        pub pool: usize,
        pub conditions: Vec<Condition>,
        pub positions: usize,
        pub fewer_references: Vec<usize>,
        pub plies: Vec<usize>,
        pub games: usize,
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
    /// Whether it says nothing of a model that reads no clocks.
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
            Self::NoLowTime => "without low_time",
            Self::NoMoveTime => "without move_time",
            Self::NoOppClock => "without opp_clock",
            Self::NoOppClockPercent => "without opp_clock_percent",
            Self::NoPostClockPercent => "without post_clock_percent",
        }
    }
}
