use bytemuck::{Pod, Zeroable};
use chessprint_config::Select;
use chessprint_dataset::pgn::Tags;
use chessprint_games::{Date, Month, Outcome, Side, Speed, TimeControl};

use crate::roster::PlayerKey;

/// One line of a census.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    pub group: Group,
    pub sums: Sums,
}

/// The games that are summed together.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Group {
    pub player: PlayerKey,
    pub month: Month,
    pub kind: Kind,
}

/// What the criteria can ask of a game, apart from its date: its speed in the low byte, then flags.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Kind(u32);

impl Kind {
    const NO_SPEED: u32 = 0xff;
    const CASUAL: u32 = 1 << 8;
    const SELF_PLAY: u32 = 1 << 9;
    const BOT: u32 = 1 << 10;

    pub fn of(tags: &Tags<'_>, is_self_play: bool) -> Self {
        let speed = tags.time_control().map(TimeControl::speed).map_or(Self::NO_SPEED, |speed| speed as u32);
        Self(speed).with(Self::CASUAL, tags.is_casual()).with(Self::SELF_PLAY, is_self_play)
    }

    fn with(self, flag: u32, is_set: bool) -> Self {
        Self(self.0 | if is_set { flag } else { 0 })
    }

    pub fn played_by_bot(self, is_bot: bool) -> Self {
        self.with(Self::BOT, is_bot)
    }

    pub fn is_bot(self) -> bool {
        self.0 & Self::BOT != 0
    }

    /// Whether such a game would count if it had the right speed.
    pub fn counts_at_some_speed(self, select: &Select) -> bool {
        (!select.rated_only || self.0 & Self::CASUAL == 0)
            && (select.self_play || self.0 & Self::SELF_PLAY == 0)
    }

    pub fn counts(self, select: &Select) -> bool {
        let has_speed = |&speed: &Speed| speed as u32 == self.0 & 0xff;
        self.counts_at_some_speed(select) && (select.speeds.is_empty() || select.speeds.iter().any(has_speed))
    }
}

/// Integers only, so that the order in which games are added cannot matter.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sums {
    rating_sum: u64,
    rating_squares: u64,
    /// The games that state a rating.
    ratings: u32,
    pub games: u32,
    white: u32,
    lost: u32,
    pub first: Date,
    pub last: Date,
}

impl Sums {
    pub fn of_game(date: Date, side: Side, outcome: Option<Outcome>, rating: Option<u16>) -> Self {
        let points = u64::from(rating.unwrap_or(0));
        Self {
            rating_sum: points,
            rating_squares: points * points,
            ratings: rating.is_some().into(),
            games: 1,
            white: (side == Side::White).into(),
            lost: outcome.is_some_and(|outcome| outcome.is_loss_for(side)).into(),
            first: date,
            last: date,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.rating_sum += other.rating_sum;
        self.rating_squares += other.rating_squares;
        self.ratings += other.ratings;
        self.games += other.games;
        self.white += other.white;
        self.lost += other.lost;
        let known = [self.first, other.first].into_iter().filter(|&date| date != Date::UNKNOWN);
        self.first = known.min().unwrap_or(Date::UNKNOWN);
        self.last = self.last.max(other.last);
    }

    /// NaN without ratings.
    pub fn mean_rating(&self) -> f64 {
        self.rating_sum as f64 / f64::from(self.ratings)
    }

    /// The population standard deviation; NaN without ratings.
    pub fn rating_deviation(&self) -> f64 {
        let spread =
            u128::from(self.ratings) * u128::from(self.rating_squares) - u128::from(self.rating_sum).pow(2);
        (spread as f64).sqrt() / f64::from(self.ratings)
    }

    pub fn white_share(&self) -> f64 {
        f64::from(self.white) / f64::from(self.games)
    }

    pub fn lost_share(&self) -> f64 {
        f64::from(self.lost) / f64::from(self.games)
    }
}
