use super::{Backward, CpuForm, Output};
use crate::{host::View, ops::Dropout, vectorised};

impl CpuForm<1> for Dropout {
    type Saved = ();

    fn forward(&self, [x]: [View<'_>; 1]) -> Output<()> {
        let mut y = x.to_vec();
        apply_mask(self, &mut y, x.width());
        Output { values: y, shape: x.shape.into(), saved: () }
    }

    fn backward(&self, [x]: [View<'_>; 1], pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        let mut gradient = pass.grad_y;
        apply_mask(self, &mut gradient, x.width());
        [gradient]
    }
}

/// Zeroes those of `values` (rows, `width`) that are dropped, and scales up the rest.
fn apply_mask(dropout: &Dropout, values: &mut [f32], width: usize) {
    let threshold = dropout.threshold();
    let scale = dropout.scale();
    vectorised!(for (row, &key) in values.chunks_exact_mut(width).zip(dropout.keys.iter()) {
        for (column, value) in row.iter_mut().enumerate() {
            *value *= if Dropout::hash(key, column) < threshold { 0.0 } else { scale };
        }
    });
}
