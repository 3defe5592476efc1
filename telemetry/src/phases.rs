//! Where a worker's time goes. Phases do not overlap, and each is both a span and a metric.

use std::time::Instant;

use tracing::{Span, span::EnteredSpan};

use crate::metrics::PHASE_SECONDS_TOTAL;

/// In their order in a step.
pub const ALL: [&str; 9] =
    ["wait", "validate", "forward", "exchange", "loss", "backward", "reduce", "update", "checkpoint"];

/// Evaluates an expression as one of the [phases](ALL).
#[macro_export]
macro_rules! phase {
    ($name:literal, $work:expr) => {{
        let _phase = $crate::phases::Phase::enter($name, tracing::trace_span!($name));
        $work
    }};
}

/// A phase under way.
pub struct Phase {
    name: &'static str,
    began: Instant,
    _span: EnteredSpan,
}

impl Phase {
    /// With `span` entered meanwhile.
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
pub struct Recent {
    totals: [f64; ALL.len()],
    means: [f32; ALL.len()],
    steps: f32,
}

fn totals() -> [f64; ALL.len()] {
    ALL.map(|name| PHASE_SECONDS_TOTAL.with_label_values(&[name]).get())
}

impl Recent {
    /// From now on.
    pub fn start() -> Self {
        Self { totals: totals(), means: [0.0; ALL.len()], steps: 0.0 }
    }

    /// Counts the time since the last call as one step, and returns the means.
    pub fn step(&mut self) -> impl Iterator<Item = (String, f32)> {
        let (before, steps) = (std::mem::replace(&mut self.totals, totals()), (self.steps + 1.0).min(100.0));
        for ((mean, now), before) in self.means.iter_mut().zip(self.totals).zip(before) {
            *mean += ((now - before) as f32 - *mean) / steps;
        }
        self.steps = steps;
        ALL.map(String::from).into_iter().zip(self.means)
    }
}
