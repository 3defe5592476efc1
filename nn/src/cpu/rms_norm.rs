use rayon::prelude::*;

use super::{
    Backward, CpuForm, Output, TASK_ROWS,
    simd::{dot, sum_tasks},
};
use crate::{
    host::View,
    ops::{AddRmsNorm, RMS_EPSILON},
    vectorised,
};

impl CpuForm<3> for AddRmsNorm {
    type Saved = ();

    fn forward(&self, [x, branch, gain]: [View<'_>; 3]) -> Output<()> {
        let width = x.width();
        let mut y = x.to_vec();
        y.par_chunks_mut(TASK_ROWS * width).zip(branch.par_chunks(TASK_ROWS * width)).for_each(
            |(rows, branch)| {
                vectorised!(
                    for (row, branch) in rows.chunks_exact_mut(width).zip(branch.chunks_exact(width)) {
                        let inverse_rms = add_and_measure(row, branch);
                        for (value, gain) in row.iter_mut().zip(gain.values) {
                            *value *= inverse_rms * gain;
                        }
                    }
                );
            },
        );
        Output { values: y, shape: x.shape.into(), saved: () }
    }

    fn backward(&self, [x, branch, gain]: [View<'_>; 3], pass: Backward<'_, ()>) -> [Vec<f32>; 3] {
        let length = TASK_ROWS * x.width();
        let mut gradient = pass.grad_y;
        let tasks = (gradient.par_chunks_mut(length), x.par_chunks(length), branch.par_chunks(length));
        let partial_sums = tasks
            .into_par_iter()
            .map(|(gradient, x, branch)| vectorised!(backward_task(gradient, x, branch, gain.values)));
        let grad_gain = sum_tasks(partial_sums.collect(), x.width());
        [gradient.clone(), gradient, grad_gain]
    }
}

/// Adds `branch` to `row`, and returns the inverse of the sum's root mean square.
#[inline(always)]
fn add_and_measure(row: &mut [f32], branch: &[f32]) -> f32 {
    for (value, added) in row.iter_mut().zip(branch) {
        *value += added;
    }
    (dot(row, row) / row.len() as f32 + RMS_EPSILON).sqrt().recip()
}

/// Turns the output's gradient into the sum's, for one task's rows. Returns their share of the gain's gradient.
#[inline(always)]
fn backward_task(gradient: &mut [f32], x: &[f32], branch: &[f32], gain: &[f32]) -> Vec<f32> {
    let width = gain.len();
    let mut grad_gain = vec![0.0; width];
    let mut normalised = vec![0.0; width];
    for (row, gradient) in gradient.chunks_exact_mut(width).enumerate() {
        normalised.copy_from_slice(&x[row * width..][..width]);
        let inverse_rms = add_and_measure(&mut normalised, &branch[row * width..][..width]);
        for i in 0..width {
            normalised[i] *= inverse_rms;
            grad_gain[i] += gradient[i] * normalised[i];
            gradient[i] *= gain[i];
        }
        // Scaling a row changes nothing, so the gradient loses its part along the row.
        let along_row = dot(gradient, &normalised) / width as f32;
        for (gradient, normalised) in gradient.iter_mut().zip(&normalised) {
            *gradient = (*gradient - normalised * along_row) * inverse_rms;
        }
    }
    grad_gain
}
