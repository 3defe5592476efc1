//! A training step's figures, between the protocol's message and the stored record.

use chessprint_store::StepRecord;

use crate::v1::StepReport;

impl StepReport {
    /// False once training has diverged.
    pub fn is_finite(&self) -> bool {
        self.loss.is_finite() && self.gradient_norm.is_finite()
    }
}

/// Implements `From` both ways between two structs with the same fields. A field that either lacks, or that is
/// missing from the list, is a compile error.
macro_rules! convert_both_ways {
    ($first:ident, $second:ident, { $($field:ident,)+ }) => {
        impl From<$first> for $second {
            fn from($first { $($field),+ }: $first) -> Self {
                Self { $($field),+ }
            }
        }

        impl From<$second> for $first {
            fn from($second { $($field),+ }: $second) -> Self {
                Self { $($field),+ }
            }
        }
    };
}

convert_both_ways!(StepRecord, StepReport, {
    step,
    loss,
    accuracy,
    gradient_norm,
    learning_rate,
    seconds,
    wait_seconds,
    validation_loss,
    validation_accuracy,
});
