use bytemuck::{Pod, Zeroable};

use crate::{ClockDetail, Game, TimeControl};

/// A first move whose clock is within this many seconds of the starting time was not timed.
const UNTIMED_TOLERANCE: f64 = 0.05;

/// The clocks around one move, in seconds. NaN marks what the game does not record.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Timing {
    /// The mover's clock before the move.
    pub before: f32,
    /// The mover's clock after it.
    pub after: f32,
    /// The time spent on the move, never negative.
    pub spent: f32,
    /// The opponent's clock.
    pub opponent: f32,
    /// The time that the opponent spent on their last move.
    pub opponent_spent: f32,
    /// Base plus 40 increments.
    pub allowance: f32,
}

impl Timing {
    /// The timing of a move in a game without clocks.
    pub const ABSENT: Self = Self {
        before: f32::NAN,
        after: f32::NAN,
        spent: f32::NAN,
        opponent: f32::NAN,
        opponent_spent: f32::NAN,
        allowance: f32::NAN,
    };

    /// The timing of the move at `ply`, once it has been made.
    pub(crate) fn after_move(game: &Game<'_>, ply: usize, detail: ClockDetail) -> Self {
        let timing = ClockReader { game, detail }.timing(ply);
        if timing.after.is_nan() { Self::ABSENT } else { timing }
    }

    /// What is known while the move at `ply` is still to be made.
    pub(crate) fn before_move(game: &Game<'_>, ply: usize, detail: ClockDetail) -> Self {
        // Going berserk shows only in a side's first clock.
        let berserk = [0, 1].map(|side| game.berserk[side] && ply > side);
        let clocks = &game.clocks[..ply.min(game.clocks.len())];
        let so_far = Game { clocks, berserk, ..*game };
        let timing = ClockReader { game: &so_far, detail }.timing(ply);
        if timing.opponent.is_nan() { Self::ABSENT } else { timing }
    }
}

/// A game's clocks in seconds, each for the side that moves at a given ply.
///
/// It works in `f64`, where NaN carries "unknown" through the arithmetic.
struct ClockReader<'a> {
    game: &'a Game<'a>,
    detail: ClockDetail,
}

impl ClockReader<'_> {
    fn timing(&self, ply: usize) -> Timing {
        let opponent_spent = if ply == 0 { 0.0 } else { self.spent(ply - 1) };
        let allowance = self.game.time_control.and_then(TimeControl::allowance);
        Timing {
            before: self.before(ply) as f32,
            after: self.after(ply) as f32,
            spent: self.spent(ply) as f32,
            opponent: self.before(ply + 1) as f32,
            opponent_spent: opponent_spent as f32,
            allowance: allowance.map_or(f32::NAN, |seconds| seconds as f32),
        }
    }

    fn before(&self, ply: usize) -> f64 {
        if is_first_move(ply) { self.starting_time(ply) } else { self.after(ply - 2) }
    }

    fn after(&self, ply: usize) -> f64 {
        let Some(&clock) = self.game.clocks.get(ply) else { return f64::NAN };
        self.detail.limit(clock).seconds().unwrap_or(f64::NAN)
    }

    fn spent(&self, ply: usize) -> f64 {
        let before = self.before(ply);
        let after = self.after(ply);
        // Lichess starts the clocks after each side's first move, so that move shows the full time.
        let is_untimed = is_first_move(ply) && (after - before).abs() < UNTIMED_TOLERANCE;
        let spent = before - after + self.increment(ply);
        // It is negative if the opponent gave the mover extra time.
        if is_untimed || spent < 0.0 { 0.0 } else { spent }
    }

    fn starting_time(&self, ply: usize) -> f64 {
        match self.game.time_control {
            Some(TimeControl::Timed { base, .. }) if self.is_berserk(ply) => f64::from(base) / 2.0,
            Some(TimeControl::Timed { base, .. }) => f64::from(base),
            Some(TimeControl::Correspondence) | None => f64::NAN,
        }
    }

    fn increment(&self, ply: usize) -> f64 {
        match self.game.time_control {
            Some(TimeControl::Timed { increment, .. }) if !self.is_berserk(ply) => f64::from(increment),
            _ => 0.0,
        }
    }

    fn is_berserk(&self, ply: usize) -> bool {
        self.game.berserk[ply % 2]
    }
}

/// Whether `ply` is White's or Black's first.
fn is_first_move(ply: usize) -> bool {
    ply < 2
}
