use bytemuck::{Pod, Zeroable};

use crate::{ClockDetail, Game, TimeControl};

/// Seconds around one move. NaN marks what the game does not say.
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

    /// Of a move that has been made.
    pub(crate) fn around(game: &Game<'_>, ply: usize, detail: ClockDetail) -> Self {
        Some(Self::read(game, ply, detail)).filter(|timing| !timing.after.is_nan()).unwrap_or(Self::ABSENT)
    }

    /// What is known while the move is still to be made.
    pub(crate) fn before(game: &Game<'_>, ply: usize, detail: ClockDetail) -> Self {
        // Going berserk shows only in a side's first clock.
        let berserk = [0, 1].map(|side| game.berserk[side] && ply > side);
        let so_far = Game { clocks: &game.clocks[..ply.min(game.clocks.len())], berserk, ..*game };
        Some(Self::read(&so_far, ply, detail))
            .filter(|timing| !timing.opponent.is_nan())
            .unwrap_or(Self::ABSENT)
    }

    /// Works in `f64`, where NaN carries "unknown" through the arithmetic.
    fn read(game: &Game<'_>, ply: usize, detail: ClockDetail) -> Self {
        let clock = |ply: usize| {
            game.clocks.get(ply).and_then(|&clock| detail.limit(clock).seconds()).unwrap_or(f64::NAN)
        };
        // (starting time, increment) of the side that moves at `ply`.
        let terms = |ply: usize| match game.time_control {
            Some(TimeControl::Timed { base, .. }) if game.berserk[ply % 2] => (f64::from(base) / 2.0, 0.0),
            Some(TimeControl::Timed { base, increment }) => (f64::from(base), f64::from(increment)),
            _ => (f64::NAN, 0.0),
        };
        let before = |ply: usize| ply.checked_sub(2).map_or(terms(ply).0, clock);
        let spent = |ply: usize| {
            // Lichess starts the clocks after each side's first move, which so shows the full time.
            let is_free = ply < 2 && (clock(ply) - before(ply)).abs() < 0.05;
            let spent = before(ply) - clock(ply) + terms(ply).1;
            if is_free || spent < 0.0 { 0.0 } else { spent }
        };
        Self {
            before: before(ply) as f32,
            after: clock(ply) as f32,
            spent: spent(ply) as f32,
            opponent: before(ply + 1) as f32,
            opponent_spent: ply.checked_sub(1).map_or(0.0, spent) as f32,
            allowance: game
                .time_control
                .and_then(TimeControl::allowance)
                .map_or(f32::NAN, |seconds| seconds as f32),
        }
    }
}
