//! The clocks in `go`: what the network is told of them, and how long the engine may take.

use chessprint_games::{Side, Timing, Turn};

use super::words_after;

/// A player's time for the whole game is taken to be their clock and this many increments.
const EXPECTED_MOVES: f32 = 40.0;
/// No move takes more than this share of the time that can be spared.
const MAX_SHARE_OF_CLOCK: f32 = 0.2;
/// What is kept back: so many seconds, and the overhead of so many moves.
const RESERVE_SECONDS: f32 = 2.0;
const RESERVE_MOVES: f32 = 40.0;

/// The clocks at one ply.
#[derive(Clone, Copy)]
pub struct ClockReading {
    pub ply: usize,
    pub timing: Timing,
}

/// The most seconds that a move may take. Each takes a share of what is above a reserve, so no game, however long, eats into
/// that.
pub fn time_limit(clock: f32, overhead: f32, arguments: &[&str]) -> f32 {
    let spare = clock - RESERVE_SECONDS - RESERVE_MOVES * overhead;
    let allowed = seconds_after("movetime", arguments).unwrap_or(f32::INFINITY) - overhead;
    (MAX_SHARE_OF_CLOCK * spare).min(allowed).max(0.0)
}

/// The words after `go` are in milliseconds.
fn seconds_after(keyword: &str, arguments: &[&str]) -> Option<f32> {
    let milliseconds: i64 = words_after(keyword, arguments).first()?.parse().ok()?;
    Some(milliseconds.max(0) as f32 / 1000.0)
}

/// One side's clock, in seconds.
struct Clock {
    /// NaN if it is not given.
    time: f32,
    increment: f32,
}

impl Clock {
    fn parse(arguments: &[&str], time_keyword: &str, increment_keyword: &str) -> Self {
        Self {
            time: seconds_after(time_keyword, arguments).unwrap_or(f32::NAN),
            increment: seconds_after(increment_keyword, arguments).unwrap_or(0.0),
        }
    }
}

/// Gives `turn` the clocks in the words after `go`. The time that the last two moves took follows from `last`.
pub fn set_clocks(
    turn: &mut Turn,
    previous: Option<&mut Turn>,
    arguments: &[&str],
    last: Option<ClockReading>,
) {
    let white = Clock::parse(arguments, "wtime", "winc");
    let black = Clock::parse(arguments, "btime", "binc");
    let (mover, opponent) = if turn.side() == Side::White { (white, black) } else { (black, white) };

    let ply = turn.ply();
    let last = last.filter(|last| last.ply < ply);
    let a_move_ago = last.filter(|last| last.ply + 2 == ply).map_or(Timing::ABSENT, |last| last.timing);
    let allowance = match last {
        Some(last) if !last.timing.allowance.is_nan() => last.timing.allowance,
        _ => mover.time + EXPECTED_MOVES * mover.increment,
    };
    turn.timing = Timing {
        before: mover.time,
        opponent: opponent.time,
        opponent_spent: a_move_ago.opponent - opponent.time + opponent.increment,
        allowance,
        ..Timing::ABSENT
    };
    if let Some(previous) = previous {
        previous.timing.opponent_spent = a_move_ago.before - mover.time + mover.increment;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_thinks_never_lose_on_time() {
        let overhead = 0.01;
        for mut clock in [15.0, 60.0, 10_800.0] {
            for _ in 0..200 {
                clock -= time_limit(clock, overhead, &[]) + overhead;
            }
            assert!(clock > 0.0, "{clock}");
        }
        assert_eq!(time_limit(600.0, 0.25, &["movetime", "1000"]), 0.75);
    }
}
