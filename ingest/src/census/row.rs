//! The rows of a census, which are saved byte for byte as they lie in memory.

use bytemuck::{Pod, Zeroable};
use chessprint_config::Select;
use chessprint_dataset::pgn::RawGame;
use chessprint_games::{Date, Month, Outcome, Side, Speed, TimeControl};

use crate::name_policy::PlayerKey;

/// The sums over one player's games of one kind in one month.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CensusRow {
    pub group: GroupKey,
    pub stats: GameStats,
}

/// Games with the same key are summed together.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct GroupKey {
    pub player: PlayerKey,
    pub month: Month,
    pub kind: GameKind,
}

/// What the criteria can ask of a game, apart from its date.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct GameKind {
    /// The speed in the low byte, then flags.
    bits: u32,
}

impl GameKind {
    const SPEED_MASK: u32 = 0xff;
    const NO_SPEED: u32 = 0xff;
    const CASUAL: u32 = 1 << 8;
    const SELF_PLAY: u32 = 1 << 9;
    const BOT: u32 = 1 << 10;

    pub fn of(game: &RawGame<'_>, is_self_play: bool) -> Self {
        let speed = game.time_control().map(TimeControl::speed).map_or(Self::NO_SPEED, |speed| speed as u32);
        Self { bits: speed }
            .with_flag(Self::CASUAL, game.tags.is_casual())
            .with_flag(Self::SELF_PLAY, is_self_play)
    }

    pub fn played_by_bot(self, is_bot: bool) -> Self {
        self.with_flag(Self::BOT, is_bot)
    }

    pub fn is_bot(self) -> bool {
        self.has_flag(Self::BOT)
    }

    /// Whether such a game passes the filters on games.
    pub fn passes(self, select: &Select) -> bool {
        self.passes_ignoring_speed(select)
            && (select.speeds.is_empty() || select.speeds.iter().any(|&speed| self.has_speed(speed)))
    }

    /// Whether it passes all of them but `select.speeds`.
    pub fn passes_ignoring_speed(self, select: &Select) -> bool {
        (!select.rated_only || !self.has_flag(Self::CASUAL))
            && (select.self_play || !self.has_flag(Self::SELF_PLAY))
    }

    fn with_flag(self, flag: u32, is_set: bool) -> Self {
        Self { bits: self.bits | if is_set { flag } else { 0 } }
    }

    fn has_flag(self, flag: u32) -> bool {
        self.bits & flag != 0
    }

    fn has_speed(self, speed: Speed) -> bool {
        self.bits & Self::SPEED_MASK == speed as u32
    }
}

/// Sums over games. They are integers, so that the order in which games are added cannot matter.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct GameStats {
    rating_sum: u64,
    rating_square_sum: u64,
    games_with_rating: u32,
    pub games: u32,
    games_as_white: u32,
    games_lost: u32,
    /// The earliest date that is known.
    pub first_date: Date,
    pub last_date: Date,
}

impl GameStats {
    pub fn of_game(date: Date, side: Side, outcome: Option<Outcome>, rating: Option<u16>) -> Self {
        let rating_or_zero = u64::from(rating.unwrap_or(0));
        Self {
            rating_sum: rating_or_zero,
            rating_square_sum: rating_or_zero * rating_or_zero,
            games_with_rating: rating.is_some().into(),
            games: 1,
            games_as_white: (side == Side::White).into(),
            games_lost: outcome.is_some_and(|outcome| outcome.is_loss_for(side)).into(),
            first_date: date,
            last_date: date,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.rating_sum += other.rating_sum;
        self.rating_square_sum += other.rating_square_sum;
        self.games_with_rating += other.games_with_rating;
        self.games += other.games;
        self.games_as_white += other.games_as_white;
        self.games_lost += other.games_lost;
        let known_dates =
            [self.first_date, other.first_date].into_iter().filter(|&date| date != Date::UNKNOWN);
        self.first_date = known_dates.min().unwrap_or(Date::UNKNOWN);
        self.last_date = self.last_date.max(other.last_date);
    }

    /// NaN without ratings.
    pub fn mean_rating(&self) -> f64 {
        self.rating_sum as f64 / f64::from(self.games_with_rating)
    }

    /// The population standard deviation; NaN without ratings.
    pub fn rating_deviation(&self) -> f64 {
        // n·Σx² − (Σx)² is the variance times n², and is exact in integers.
        let count = u128::from(self.games_with_rating);
        let scaled_variance = count * u128::from(self.rating_square_sum) - u128::from(self.rating_sum).pow(2);
        (scaled_variance as f64).sqrt() / f64::from(self.games_with_rating)
    }

    /// The fraction of the games that were played as White.
    pub fn white_share(&self) -> f64 {
        f64::from(self.games_as_white) / f64::from(self.games)
    }

    /// The fraction of the games that were lost.
    pub fn lost_share(&self) -> f64 {
        f64::from(self.games_lost) / f64::from(self.games)
    }
}
