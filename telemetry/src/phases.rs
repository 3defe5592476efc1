//! Where a worker's time goes. Phases do not overlap, and each is both a span and a metric.

use std::time::Instant;

use tracing::{Span, span::EnteredSpan};

use crate::metrics::PHASE_SECONDS_TOTAL;

/// The phases' names, in their order in a step.
pub const ALL: [&str; 9] =
    ["wait", "validate", "forward", "exchange", "loss", "backward", "reduce", "update", "checkpoint"];

/// [`PhaseAverages`] is a plain mean up to this many steps, and an exponential moving average after that.
const AVERAGED_STEPS: f32 = 100.0;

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

/// Each phase's seconds in a step, averaged over about the last hundred.
pub struct PhaseAverages {
    /// Each phase's seconds in this process, at the end of the last step.
    totals: [f64; ALL.len()],
    means: [f32; ALL.len()],
    /// Up to [`AVERAGED_STEPS`].
    steps: f32,
}

fn read_totals() -> [f64; ALL.len()] {
    ALL.map(|name| PHASE_SECONDS_TOTAL.with_label_values(&[name]).get())
}

impl PhaseAverages {
    /// Starts measuring now.
    pub fn start() -> Self {
        Self { totals: read_totals(), means: [0.0; ALL.len()], steps: 0.0 }
    }

    /// Counts the time since the last call as one step, and returns the means.
    pub fn step(&mut self) -> impl Iterator<Item = (String, f32)> {
        let totals = read_totals();
        self.steps = (self.steps + 1.0).min(AVERAGED_STEPS);
        for (phase, mean) in self.means.iter_mut().enumerate() {
            let seconds = (totals[phase] - self.totals[phase]) as f32;
            *mean += (seconds - *mean) / self.steps;
        }
        self.totals = totals;
        ALL.map(String::from).into_iter().zip(self.means)
    }
}
