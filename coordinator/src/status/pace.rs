//! How fast steps are being taken, and how long a pause may be before the run counts as stalled.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// The rate of steps is measured over this long...
const RATE_WINDOW: Duration = Duration::from_secs(30);
/// ...or over this many steps, if they take longer.
const RATE_MIN_STEPS: usize = 5;
/// Keeps the rate finite just after a team has started.
const RATE_MIN_SECONDS: f32 = 1e-3;
/// A step's usual time is the median of this many.
const USUAL_STEPS: usize = 21;
/// A pause may last for this many usual steps.
const STEPS_PER_PAUSE: f32 = 5.0;
/// Work whose time is not known, such as a team's first step, may take this many times `services.stall_seconds`.
const UNKNOWN_WORK_FACTOR: u32 = 30;

pub struct Pace {
    /// `services.stall_seconds`.
    shortest_stall: Duration,
    /// When the latest steps were logged.
    step_times: VecDeque<Instant>,
    /// What the latest steps took, without their waits for data.
    step_seconds: VecDeque<f32>,
    last_progress: Instant,
}

impl Pace {
    pub fn new(shortest_stall: Duration, now: Instant) -> Self {
        Self {
            shortest_stall,
            step_times: VecDeque::new(),
            step_seconds: VecDeque::new(),
            last_progress: now,
        }
    }

    /// Measures the rate from `now`, so that no earlier pause is in it.
    pub fn restart_rate(&mut self, now: Instant) {
        self.step_times = [now].into();
    }

    pub fn add_step(&mut self, seconds: f32, now: Instant) {
        self.step_times.push_back(now);
        while self.step_times.len() > RATE_MIN_STEPS && now - self.step_times[0] > RATE_WINDOW {
            self.step_times.pop_front();
        }
        if self.step_seconds.len() == USUAL_STEPS {
            self.step_seconds.pop_front();
        }
        self.step_seconds.push_back(seconds);
    }

    pub fn note_progress(&mut self, now: Instant) {
        self.last_progress = now;
    }

    pub fn steps_per_second(&self, now: Instant) -> f32 {
        let Some(&first) = self.step_times.front() else { return 0.0 };
        (self.step_times.len() - 1) as f32 / (now - first).as_secs_f32().max(RATE_MIN_SECONDS)
    }

    /// The time since the last progress.
    pub fn pause(&self, now: Instant) -> Duration {
        now - self.last_progress
    }

    /// The longest pause that is no stall.
    pub fn allowance(&self, is_work_unknown: bool) -> Duration {
        let mut sorted = Vec::from(self.step_seconds.clone());
        sorted.sort_by(f32::total_cmp);
        let usual_seconds = sorted.get(sorted.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
        let by_steps = Duration::try_from_secs_f32(STEPS_PER_PAUSE * usual_seconds).unwrap_or_default();
        let factor = if is_work_unknown { UNKNOWN_WORK_FACTOR } else { 1 };
        by_steps.max(factor * self.shortest_stall)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn allowance_after(step_seconds: &[f32]) -> u64 {
        let now = Instant::now();
        let mut pace = Pace::new(20 * SECOND, now);
        for &seconds in step_seconds {
            pace.add_step(seconds, now);
        }
        pace.allowance(false).as_secs()
    }

    #[test]
    fn slow_steps_lengthen_the_allowance_and_one_outage_does_not() {
        assert_eq!(allowance_after(&[]), 20);
        assert_eq!(allowance_after(&[60.0, 60.0, 60.0]), 300);
        assert_eq!(allowance_after(&[0.1, 600.0, 0.1]), 20);
        assert_eq!(allowance_after(&[f32::NAN]), 20);
    }

    #[test]
    fn the_rate_is_of_recent_steps() {
        let mut now = Instant::now();
        let mut pace = Pace::new(20 * SECOND, now);
        for (steps, each) in [(1000, SECOND / 100), (100, SECOND / 2)] {
            for _ in 0..steps {
                now += each;
                pace.add_step(each.as_secs_f32(), now);
            }
        }
        assert_eq!(pace.steps_per_second(now), 2.0);
    }
}
