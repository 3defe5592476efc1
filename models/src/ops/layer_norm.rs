use candle_core::{D, Result, Tensor};
use rayon::prelude::*;

use super::ROWS;
use crate::{
    host::View,
    simd::{dot, sum_of, total},
    tape::{Backward, Operation},
    vectorised,
};

const EPSILON: f32 = 1e-5;

/// Standardises each row of `x` (rows, width), then applies `gain` and `bias` (width).
#[derive(Clone)]
pub struct LayerNorm;

impl Operation<3> for LayerNorm {
    /// Each row's mean, and the inverse of its deviation.
    type Saved = Vec<[f32; 2]>;

    fn forward(&self, [x, gain, bias]: [View<'_>; 3]) -> (Vec<f32>, Vec<usize>, Self::Saved) {
        let width = x.width();
        let (mut y, mut moments) = (x.to_vec(), vec![[0.0; 2]; x.rows()]);
        y.par_chunks_mut(ROWS * width).zip(moments.par_chunks_mut(ROWS)).for_each(|(rows, moments)| {
            vectorised!(for (row, moments) in rows.chunks_exact_mut(width).zip(moments) {
                let mean = sum_of(row, row, |x, _| x) / width as f32;
                let scale = (sum_of(row, row, |x, _| (x - mean) * (x - mean)) / width as f32 + EPSILON)
                    .sqrt()
                    .recip();
                for ((x, gain), bias) in row.iter_mut().zip(gain.values).zip(bias.values) {
                    *x = (*x - mean) * scale * gain + bias;
                }
                *moments = [mean, scale];
            });
        });
        (y, x.shape.into(), moments)
    }

    fn backward(&self, [x, gain, _]: [View<'_>; 3], pass: Backward<'_, Self::Saved>) -> [Vec<f32>; 3] {
        let (mut gradient, width) = (pass.gradient, x.width());
        let tasks =
            (gradient.par_chunks_mut(ROWS * width), x.par_chunks(ROWS * width), pass.saved.par_chunks(ROWS));
        let sums = tasks.into_par_iter().map(|(gradients, rows, moments)| {
            let (mut sums, mut standard) = (vec![0.0; 2 * width], vec![0.0; width]);
            let (of_gain, of_bias) = sums.split_at_mut(width);
            let rows = gradients.chunks_exact_mut(width).zip(rows.chunks_exact(width)).zip(moments);
            vectorised!(for ((gradient, row), &[mean, scale]) in rows {
                let (gain, standard) = (&gain[..width], &mut standard[..width]);
                for at in 0..width {
                    standard[at] = (row[at] - mean) * scale;
                    of_gain[at] += gradient[at] * standard[at];
                    of_bias[at] += gradient[at];
                    gradient[at] *= gain[at];
                }
                let along_ones = sum_of(gradient, gradient, |gradient, _| gradient) / width as f32;
                let along_row = dot(gradient, standard) / width as f32;
                for (gradient, standard) in gradient.iter_mut().zip(standard) {
                    *gradient = (*gradient - along_ones - *standard * along_row) * scale;
                }
            });
            sums
        });
        let mut of_gain = total(sums.collect(), 2 * width);
        let of_bias = of_gain.split_off(width);
        [gradient, of_gain, of_bias]
    }

    fn plain(&self, [x, gain, bias]: [&Tensor; 3]) -> Result<Tensor> {
        let centred = x.broadcast_sub(&x.mean_keepdim(D::Minus1)?)?;
        let deviation = (centred.sqr()?.mean_keepdim(D::Minus1)? + f64::from(EPSILON))?.sqrt()?;
        centred.broadcast_div(&deviation)?.broadcast_mul(gain)?.broadcast_add(bias)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_its_twin() {
        crate::testing::assert_twins(super::LayerNorm, [&[300, 37], &[37], &[37]]);
    }
}
