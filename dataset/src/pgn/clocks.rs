//! The times in a game's comments, and the clocks that they mean under its time control.

use chessprint_games::{Clock, TimeControl};

use super::tokens;

/// In a shorter game, nobody writes clocks as hours and minutes.
const SHORTEST_BASE_IN_MINUTES: u32 = 600;

/// One game's times. Each list ends at the last ply that has a time, until [`finish`](Self::finish).
#[derive(Default)]
pub(super) struct Clocks {
    /// From `%clk`.
    left: Vec<Clock>,
    /// From `%emt`, or from a comment that is a time and nothing else. They count only if there is no `%clk`.
    others: Vec<Clock>,
    has_emt: bool,
}

/// What a game's tags say of its clocks.
#[derive(Clone, Copy)]
pub(super) struct ClockRules {
    pub time_control: Option<TimeControl>,
    /// The moves of each player in the first period, if there is a second.
    pub period_moves: Option<usize>,
}

impl Clocks {
    pub fn clear(&mut self) {
        self.left.clear();
        self.others.clear();
        self.has_emt = false;
    }

    /// After [`finish`](Self::finish), either none or one for each ply.
    pub fn as_slice(&self) -> &[Clock] {
        &self.left
    }

    /// Gives the last of so many plies its clock, unless it has one.
    #[inline(always)]
    pub fn set(&mut self, plies: usize, clock: Clock) {
        set_last(&mut self.left, plies, clock);
    }

    /// Takes any time from the comment that follows so many plies.
    #[inline]
    pub fn read_comment(&mut self, plies: usize, comment: &[u8]) {
        if let Some(clock) = tokens::time_in_comment(comment, b"%clk") {
            self.set(plies, clock);
        } else if let Some(spent) = tokens::time_in_comment(comment, b"%emt") {
            self.has_emt = true;
            set_last(&mut self.others, plies, spent);
        } else if let time @ [_, b':', _, _, b':', _, _, ..] = comment.trim_ascii()
            && let Some(time) = Clock::parse(time)
        {
            set_last(&mut self.others, plies, time);
        }
    }

    /// Turns the times of a game of so many plies into clocks.
    pub fn finish(&mut self, plies: usize, rules: ClockRules) {
        match rules.time_control {
            // What chess.com writes for a daily game is time left in old exports, and something else in new ones.
            Some(TimeControl::Correspondence) => self.left.clear(),
            Some(TimeControl::Timed { base, increment }) if self.left.is_empty() => {
                self.take_others(base, increment, rules.period_moves);
            }
            Some(TimeControl::Timed { base, .. }) if self.are_hours_and_minutes(base) => {
                for clock in &mut self.left {
                    if let Some(centiseconds) = clock.centiseconds() {
                        *clock = Clock::from_centiseconds(60 * u64::from(centiseconds));
                    }
                }
            }
            _ => {}
        }
        if !self.left.is_empty() {
            self.left.resize(plies, Clock::ABSENT);
        }
    }

    /// Whether both first clocks are about a sixtieth of the base, as `1:30` is in a game of 90 minutes.
    fn are_hours_and_minutes(&self, base: u32) -> bool {
        let about_base = f64::from(base) / 2.0..=f64::from(base) * 2.0;
        let is_sixtieth =
            |clock: &Clock| clock.seconds().is_some_and(|seconds| about_base.contains(&(60.0 * seconds)));
        base >= SHORTEST_BASE_IN_MINUTES
            && self.left.get(..2).is_some_and(|first| first.iter().all(is_sixtieth))
    }

    /// Bare times that start near the base are clocks. Any others are the times spent.
    fn take_others(&mut self, base: u32, increment: u32, period_moves: Option<usize>) {
        let Some(first) = self.others.iter().find_map(|time| time.seconds()) else { return };
        if !self.has_emt && first > f64::from(base) / 2.0 {
            self.left.extend(&self.others);
            return;
        }
        // A player's clock is unknown after a missing time, after their first period, and once it would be negative.
        let known_plies = period_moves.map_or(usize::MAX, |moves| moves.saturating_mul(2));
        let mut centiseconds_left = [Some(100 * u64::from(base)); 2];
        for (ply, spent) in self.others.iter().take(known_plies).enumerate() {
            let left = &mut centiseconds_left[ply % 2];
            *left = left
                .zip(spent.centiseconds())
                .and_then(|(left, spent)| (left + 100 * u64::from(increment)).checked_sub(spent.into()));
            self.left.push(left.map_or(Clock::ABSENT, Clock::from_centiseconds));
        }
        if self.left.iter().all(|&clock| clock == Clock::ABSENT) {
            self.left.clear();
        }
    }
}

/// Gives the last of so many plies its time, unless it has one.
#[inline(always)]
fn set_last(times: &mut Vec<Clock>, plies: usize, time: Clock) {
    if times.len() + 1 == plies {
        times.push(time);
    } else if times.len() < plies {
        times.resize(plies - 1, Clock::ABSENT);
        times.push(time);
    }
}
