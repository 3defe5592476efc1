use rayon::prelude::*;

use super::{
    Backward, CpuForm, Output, TASK_ROWS,
    simd::{dot, sum, sum_of, sum_tasks},
};
use crate::{
    host::View,
    ops::{LayerNorm, NORM_EPSILON},
    vectorised,
};

/// What one row was standardised by.
#[derive(Clone, Copy, Default)]
pub(crate) struct RowMoments {
    mean: f32,
    /// The inverse of the standard deviation.
    inverse_std: f32,
}

impl CpuForm<3> for LayerNorm {
    type Saved = Vec<RowMoments>;

    fn forward(&self, [x, gain, bias]: [View<'_>; 3]) -> Output<Self::Saved> {
        let width = x.width();
        let mut y = x.to_vec();
        let mut moments = vec![RowMoments::default(); x.rows()];
        let tasks = y.par_chunks_mut(TASK_ROWS * width).zip(moments.par_chunks_mut(TASK_ROWS));
        tasks.for_each(|(rows, moments)| {
            vectorised!(for (row, moments) in rows.chunks_exact_mut(width).zip(moments) {
                *moments = row_forward(row, gain.values, bias.values);
            });
        });
        Output { values: y, shape: x.shape.into(), saved: moments }
    }

    fn backward(&self, [x, gain, _]: [View<'_>; 3], pass: Backward<'_, Self::Saved>) -> [Vec<f32>; 3] {
        let width = x.width();
        let gain = &gain[..width];
        let mut gradient = pass.grad_y;
        let tasks = (
            gradient.par_chunks_mut(TASK_ROWS * width),
            x.par_chunks(TASK_ROWS * width),
            pass.saved.par_chunks(TASK_ROWS),
        );
        let partial_sums = tasks
            .into_par_iter()
            .map(|(gradient, x, moments)| vectorised!(backward_task(gradient, x, gain, moments)));
        let mut grad_gain = sum_tasks(partial_sums.collect(), 2 * width);
        let grad_bias = grad_gain.split_off(width);
        [gradient, grad_gain, grad_bias]
    }
}

/// Turns a row of the input into that of the output.
#[inline(always)]
fn row_forward(row: &mut [f32], gain: &[f32], bias: &[f32]) -> RowMoments {
    let width = row.len();
    let gain = &gain[..width];
    let bias = &bias[..width];
    let mean = sum(row) / width as f32;
    let variance = sum_of(row, row, |x, _| (x - mean) * (x - mean)) / width as f32;
    let inverse_std = (variance + NORM_EPSILON).sqrt().recip();
    for i in 0..width {
        row[i] = (row[i] - mean) * inverse_std * gain[i] + bias[i];
    }
    RowMoments { mean, inverse_std }
}

/// Turns the output's gradient into the input's, for one task's rows. Returns their share of the gain's
/// gradient, and then of the bias's.
#[inline(always)]
fn backward_task(gradient: &mut [f32], x: &[f32], gain: &[f32], moments: &[RowMoments]) -> Vec<f32> {
    let width = gain.len();
    let mut both = vec![0.0; 2 * width];
    let (grad_gain, grad_bias) = both.split_at_mut(width);
    let grad_bias = &mut grad_bias[..width];
    let mut standardised = vec![0.0; width];
    let standardised = &mut standardised[..width];
    for (row, &RowMoments { mean, inverse_std }) in moments.iter().enumerate() {
        let gradient = &mut gradient[row * width..][..width];
        let x = &x[row * width..][..width];
        for i in 0..width {
            standardised[i] = (x[i] - mean) * inverse_std;
            grad_gain[i] += gradient[i] * standardised[i];
            grad_bias[i] += gradient[i];
            gradient[i] *= gain[i];
        }
        standardise_backward(gradient, standardised, inverse_std);
    }
    both
}

/// Turns the gradient of a standardised row into that of the row. Neither shifting nor scaling the row
/// changes the result, so the gradient loses its parts in those two directions.
#[inline(always)]
fn standardise_backward(gradient: &mut [f32], standardised: &[f32], inverse_std: f32) {
    let width = gradient.len() as f32;
    let along_ones = sum(gradient) / width;
    let along_row = dot(gradient, standardised) / width;
    for (gradient, standardised) in gradient.iter_mut().zip(standardised) {
        *gradient = (*gradient - along_ones - standardised * along_row) * inverse_std;
    }
}
