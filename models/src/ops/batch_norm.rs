use candle_core::{Result, Tensor};
use rayon::prelude::*;

use crate::{
    Kernels,
    host::{self, View},
    simd::total,
    tape::{Backward, Operation},
    vectorised,
};

const EPSILON: f32 = 1e-5;
/// Rows in one task: 16 boards.
const ROWS: usize = 1024;
/// Rows that a loop takes as one, so that it is long enough to vectorise however few the channels.
const GANG: usize = 8;

/// Standardises each channel of `x` (rows, channels) by `mean` and `variance`, then applies `gain`, `bias`
/// and perhaps a ReLU. Rows are a multiple of 8.
#[derive(Clone)]
pub struct BatchNorm {
    /// The moments are those of `x` itself, so the gradient flows through them.
    pub own_moments: bool,
    pub relu: bool,
}

/// Each channel's value, repeated for a gang of rows.
fn ganged(channels: usize, value: impl Fn(usize) -> f32) -> Vec<f32> {
    (0..GANG * channels).map(|at| value(at % channels)).collect()
}

/// Adds up tasks' pairs of ganged sums, as two sums for each channel.
fn channel_sums(tasks: Vec<Vec<f32>>, channels: usize) -> [Vec<f32>; 2] {
    let sums = total(tasks, 2 * GANG * channels);
    [0, 1].map(|half| {
        total(sums.chunks(channels).skip(half * GANG).take(GANG).map(Vec::from).collect(), channels)
    })
}

impl BatchNorm {
    /// The mean and the biased variance of each channel.
    pub fn moments(x: &Tensor, kernels: Kernels) -> Result<[Tensor; 2]> {
        if kernels == Kernels::Plain {
            let mean = x.mean(0)?;
            let variance = x.broadcast_sub(&mean)?.sqr()?.mean(0)?;
            return Ok([mean, variance]);
        }
        host::read([x], |[x]| {
            let (channels, rows, width) = (x.width(), x.rows() as f32, GANG * x.width());
            // Summing about a value near the mean keeps the variance from cancelling.
            let centre = ganged(channels, |channel| {
                x[channel..].iter().step_by(channels).take(64).sum::<f32>() / rows.min(64.0)
            });
            let tasks = x.par_chunks(ROWS * channels).map(|x| {
                let mut both = vec![0.0; 2 * width];
                let (sums, squares) = both.split_at_mut(width);
                vectorised!(for x in x.chunks_exact(width) {
                    for (((x, centre), sum), square) in
                        x.iter().zip(&centre).zip(&mut *sums).zip(&mut *squares)
                    {
                        *sum += x - centre;
                        *square += (x - centre) * (x - centre);
                    }
                });
                both
            });
            let [sums, squares] = channel_sums(tasks.collect(), channels);
            let mean = sums.iter().zip(&centre).map(|(sum, centre)| centre + sum / rows).collect();
            let variance = sums
                .iter()
                .zip(squares)
                .map(|(sum, squares)| (squares / rows - (sum / rows).powi(2)).abs())
                .collect();
            Ok([host::tensor(mean, channels)?, host::tensor(variance, channels)?])
        })?
    }

    fn floor(&self) -> f32 {
        if self.relu { 0.0 } else { f32::NEG_INFINITY }
    }
}

impl Operation<5> for BatchNorm {
    /// The inverse of each channel's deviation.
    type Saved = Vec<f32>;

    fn forward(&self, [x, gain, bias, mean, variance]: [View<'_>; 5]) -> (Vec<f32>, Vec<usize>, Vec<f32>) {
        let (channels, floor) = (x.width(), self.floor());
        let inverse: Vec<_> = variance.iter().map(|variance| (variance + EPSILON).sqrt().recip()).collect();
        let scale = ganged(channels, |channel| gain[channel] * inverse[channel]);
        let shift = ganged(channels, |channel| bias[channel] - mean[channel] * scale[channel]);
        let mut y = vec![0.0; x.len()];
        y.par_chunks_mut(ROWS * channels).zip(x.par_chunks(ROWS * channels)).for_each(|(y, x)| {
            vectorised!(for (y, x) in y.chunks_exact_mut(scale.len()).zip(x.chunks_exact(scale.len())) {
                for (((y, x), scale), shift) in y.iter_mut().zip(x).zip(&scale).zip(&shift) {
                    *y = if x * scale + shift < floor { floor } else { x * scale + shift };
                }
            });
        });
        (y, x.shape.into(), inverse)
    }

    fn backward(&self, [x, gain, _, mean, _]: [View<'_>; 5], pass: Backward<'_, Vec<f32>>) -> [Vec<f32>; 5] {
        let (mut gradient, inverse, floor) = (pass.gradient, pass.saved, self.floor());
        let (channels, width, task) = (x.width(), GANG * x.width(), ROWS * x.width());
        let centre = ganged(channels, |channel| mean[channel]);
        let tasks = (gradient.par_chunks_mut(task), x.par_chunks(task), pass.output.par_chunks(task))
            .into_par_iter()
            .map(|(gradient, x, y)| {
                let mut both = vec![0.0; 2 * width];
                let (sums, products) = both.split_at_mut(width);
                vectorised!(for ((gradient, x), y) in
                    gradient.chunks_exact_mut(width).zip(x.chunks_exact(width)).zip(y.chunks_exact(width))
                {
                    let inputs = gradient.iter_mut().zip(x).zip(y).zip(&centre);
                    for (((((gradient, x), &y), centre), sum), product) in
                        inputs.zip(&mut *sums).zip(&mut *products)
                    {
                        *gradient = if y > floor { *gradient } else { 0.0 };
                        *sum += *gradient;
                        *product += *gradient * (x - centre);
                    }
                });
                both
            });
        let [of_bias, products] = channel_sums(tasks.collect(), channels);
        let of_gain: Vec<_> =
            products.iter().zip(&inverse).map(|(product, inverse)| product * inverse).collect();

        let share = if self.own_moments { 1.0 / x.rows() as f32 } else { 0.0 };
        let scale = ganged(channels, |channel| gain[channel] * inverse[channel]);
        let slope = ganged(channels, |channel| -share * of_gain[channel] * inverse[channel] * scale[channel]);
        let shift = ganged(channels, |channel| {
            -share * of_bias[channel] * scale[channel] - slope[channel] * mean[channel]
        });
        gradient.par_chunks_mut(task).zip(x.par_chunks(task)).for_each(|(gradient, x)| {
            vectorised!(for (gradient, x) in gradient.chunks_exact_mut(width).zip(x.chunks_exact(width)) {
                for ((((gradient, x), scale), slope), shift) in
                    gradient.iter_mut().zip(x).zip(&scale).zip(&slope).zip(&shift)
                {
                    *gradient = *gradient * scale + x * slope + shift;
                }
            });
        });
        [gradient, of_gain, of_bias, Vec::new(), Vec::new()]
    }

    fn plain(&self, [x, gain, bias, mean, variance]: [&Tensor; 5]) -> Result<Tensor> {
        let [mean, variance] = if self.own_moments {
            Self::moments(x, Kernels::Plain)?
        } else {
            [mean.detach(), variance.detach()]
        };
        let scale = (gain / (variance + f64::from(EPSILON))?.sqrt()?)?;
        let y = x.broadcast_sub(&mean)?.broadcast_mul(&scale)?.broadcast_add(bias)?;
        if self.relu { y.relu() } else { Ok(y) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Value,
        testing::{assert_close, assert_same_with, random},
    };

    #[test]
    fn matches_its_twin() {
        for (own_moments, relu) in [(true, true), (true, false), (false, true)] {
            assert_same_with([&[ROWS + 64, 8], &[8], &[8]], |tape, [x, gain, bias]| {
                let moments = BatchNorm::moments(
                    &if own_moments { x.detached() } else { random("other", &[64, 8]) },
                    tape.kernels(),
                )?;
                let [mean, variance] = moments.map(Value::constant);
                tape.apply(BatchNorm { own_moments, relu }, [x, gain, bias, &mean, &variance])
            });
        }
    }

    #[test]
    fn a_large_mean_does_not_swamp_the_variance() {
        let x = (random("x", &[4096, 8]) + 1000.0).unwrap();
        let [fused, plain] =
            [Kernels::Fused, Kernels::Plain].map(|kernels| BatchNorm::moments(&x, kernels).unwrap());
        assert_close(&fused[1], &plain[1], "variance");
    }
}
