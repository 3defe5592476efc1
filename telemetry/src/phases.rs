//! Where a worker's time goes. Phases do not overlap, and each is both a span and a metric.

use std::{collections::VecDeque, time::Instant};

use tracing::{Span, span::EnteredSpan};

use crate::metrics::PHASE_SECONDS_TOTAL;

/// The phases' names, in their order in a step.
pub const ALL: [&str; 9] =
    ["wait", "validate", "forward", "exchange", "loss", "backward", "reduce", "update", "checkpoint"];

/// [`PhaseAverages`] covers this many of the latest steps.
const AVERAGED_STEPS: usize = 100;
/// The place of `wait` in [`ALL`].
const WAIT: usize = 0;

/// Seconds, in the order of [`ALL`].
type PhaseSeconds = [f64; ALL.len()];

/// Evaluates an expression as one of the [phases](ALL).
#[macro_export]
macro_rules! phase {
    ($name:literal, $work:expr) => {{
        let _phase = $crate::phases::Phase::enter($name, tracing::trace_span!($name));
        $work
    }};
}

/// A phase under way. Dropping it adds its duration to the phase's metric.
pub struct Phase {
    name: &'static str,
    began: Instant,
    _span: EnteredSpan,
}

impl Phase {
    /// Starts the phase, with `span` entered until it ends.
    pub fn enter(name: &'static str, span: Span) -> Self {
        debug_assert!(ALL.contains(&name));
        Self { name, began: Instant::now(), _span: span.entered() }
    }
}

impl Drop for Phase {
    fn drop(&mut self) {
        PHASE_SECONDS_TOTAL.with_label_values(&[self.name]).inc_by(self.began.elapsed().as_secs_f64());
    }
}

/// Each phase's seconds in a step, averaged over the latest steps.
pub struct PhaseAverages {
    /// Each phase's seconds in this process, at the end of the last step.
    totals: PhaseSeconds,
    /// Oldest first.
    steps: VecDeque<PhaseSeconds>,
}

fn read_totals() -> PhaseSeconds {
    ALL.map(|name| PHASE_SECONDS_TOTAL.with_label_values(&[name]).get())
}

impl PhaseAverages {
    /// Starts measuring now.
    pub fn start() -> Self {
        Self { totals: read_totals(), steps: VecDeque::new() }
    }

    /// Counts the time since the last call as one step, and returns the means.
    pub fn step(&mut self) -> impl Iterator<Item = (String, f32)> {
        let totals = read_totals();
        if self.steps.len() == AVERAGED_STEPS {
            self.steps.pop_front();
        }
        self.steps.push_back(std::array::from_fn(|phase| totals[phase] - self.totals[phase]));
        self.totals = totals;
        ALL.map(String::from).into_iter().zip(means(&self.steps).map(|seconds| seconds as f32))
    }
}

/// The longest wait for data is left out, because one outage is not what holds the steps back now.
fn means(steps: &VecDeque<PhaseSeconds>) -> PhaseSeconds {
    let mut means = PhaseSeconds::default();
    let mut longest_wait = 0.0_f64;
    for step in steps {
        longest_wait = longest_wait.max(step[WAIT]);
        for (sum, seconds) in means.iter_mut().zip(step) {
            *sum += seconds;
        }
    }
    let total_wait = means[WAIT];
    for sum in &mut means {
        *sum /= steps.len() as f64;
    }
    means[WAIT] = (total_wait - longest_wait) / (steps.len() - 1).max(1) as f64;
    means
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of steps that each spend two seconds in the last phase.
    fn means_with_waits(waits: &[f64]) -> PhaseSeconds {
        means(&waits.iter().map(|&wait| [wait, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2.0]).collect())
    }

    #[test]
    fn a_late_start_is_no_bottleneck_and_a_steady_wait_is() {
        assert_eq!(means_with_waits(&[60.0, 0.0, 0.0])[WAIT], 0.0);
        assert_eq!(means_with_waits(&[60.0, 1.0, 1.0])[WAIT], 1.0);
        assert_eq!(means_with_waits(&[60.0, 1.0, 1.0])[ALL.len() - 1], 2.0);
    }
}
