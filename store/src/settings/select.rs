use chessprint_games::{Date, Speed};
use serde::{Deserialize, Serialize};

super::sections! {
    pub struct Select {
        pub rule: Rule,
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

    #[derive(Copy)]
    pub enum Rule {
        Active,
        Thesis,
        All,
    }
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
    /// Whether any day from `first` to `last` lies between `since` and `until`.
    pub fn overlaps(&self, first: Date, last: Date) -> bool {
        let is_dated = first != Date::UNKNOWN;
        self.since.0.is_none_or(|since| is_dated && last.latest() >= since)
            && self.until.0.is_none_or(|until| is_dated && first <= until.latest())
    }

    /// The same, without real names where pseudonyms are wanted.
    pub fn for_storing(&self) -> Self {
        let hidden = self
            .players
            .iter()
            .map(|name| if self.pseudonymise.is_empty() { name.clone() } else { "(hidden)".into() });
        Self { players: hidden.collect(), ..self.clone() }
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
            || self.first_game_before.0.or(self.last_game_after.0).is_some()
    }
}
