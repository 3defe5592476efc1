#![allow(missing_docs, reason = "each field is explained once, in configs/defaults.toml")]

use garde::Validate;
use serde::{Deserialize, Serialize};

use crate::limits::within;

/// `[schedule]`: how the learning rate changes from step to step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Schedule {
    pub kind: ScheduleKind,
    pub warmup: u64,
    #[garde(custom(within(1, 1_000_000_000)))]
    pub every: u64,
    #[garde(custom(within(0.0, 1.0)))]
    pub factor: f64,
}

/// What follows the warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScheduleKind {
    Cosine,
    Constant,
    Steps,
}

impl Schedule {
    /// The share of the peak learning rate at `step` of `steps`, counting from 1.
    pub fn factor_at(&self, step: u64, steps: u64) -> f64 {
        if step <= self.warmup {
            return step as f64 / self.warmup as f64;
        }
        match self.kind {
            ScheduleKind::Constant => 1.0,
            ScheduleKind::Steps => self.factor.powf(((step - 1) / self.every) as f64),
            ScheduleKind::Cosine => {
                let decaying_steps = steps.saturating_sub(self.warmup).max(1);
                let done = (step - self.warmup - 1) as f64 / decaying_steps as f64;
                0.5 + 0.5 * (std::f64::consts::PI * done).cos()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_take_their_stated_values() {
        let halving = Schedule { kind: ScheduleKind::Steps, warmup: 0, every: 40_000, factor: 0.5 };
        assert_eq!(
            [1, 40_000, 40_001, 120_000].map(|step| halving.factor_at(step, 120_000)),
            [1.0, 1.0, 0.5, 0.25]
        );
        let cosine = Schedule { kind: ScheduleKind::Cosine, warmup: 10, ..halving };
        assert_eq!([5, 10, 11, 61].map(|step| cosine.factor_at(step, 110)), [0.5, 1.0, 1.0, 0.5]);
        assert!(cosine.factor_at(110, 110) < 1e-3);
    }
}
