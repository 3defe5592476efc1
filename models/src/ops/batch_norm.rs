use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::Runs;
use crate::{
    host::View,
    simd::total,
    tape::{Backward, Operation},
    vectorised,
};

const EPSILON: f32 = 1e-5;
/// Rows in one task: 16 boards.
const ROWS: usize = 1024;
/// Rows that a loop takes as one, so that it is long enough to vectorise however few the channels.
const GANG: usize = 8;

/// Standardises each channel of `x` (boards x 64, channels) by its group's `moments`, then applies `gain`,
/// `bias` and perhaps a ReLU. The fused form takes one group, since on the CPU each shard is a pass.
#[derive(Clone)]
pub struct BatchNorm {
    /// Of boards.
    pub groups: Runs,
    /// The moments are those of `x` itself, so the gradient flows through them.
    pub own_moments: bool,
    pub relu: bool,
}

/// From `x` and the running mean and variance, to (groups + 1, 2, channels): each group's mean and biased
/// variance, and last the drift. That is the sum, over the groups that have boards, of how far the running
/// values lie above the group's. As in PyTorch, the variance there is the unbiased one.
#[derive(Clone)]
pub struct Moments {
    pub groups: Runs,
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

/// The mean and the biased variance of each channel, in stock operations.
fn plain_moments(x: &Tensor) -> Result<[Tensor; 2]> {
    let mean = x.mean(0)?;
    let variance = x.broadcast_sub(&mean)?.sqr()?.mean(0)?;
    Ok([mean, variance])
}

impl Operation<3> for Moments {
    type Saved = ();

    fn forward(&self, [x, running_mean, running_variance]: [View<'_>; 3]) -> (Vec<f32>, Vec<usize>, ()) {
        assert_eq!(self.groups.count(), 1);
        let (channels, rows, width) = (x.width(), x.rows() as f32, GANG * x.width());
        let mut moments = vec![0.0; 4 * channels];
        if x.is_empty() {
            return (moments, vec![2, 2, channels], ());
        }
        // Summing about a value near the mean keeps the variance from cancelling.
        let centre =
            ganged(channels, |channel| x[channel..].iter().step_by(channels).take(64).sum::<f32>() / 64.0);
        let tasks = x.par_chunks(ROWS * channels).map(|x| {
            let mut both = vec![0.0; 2 * width];
            let (sums, squares) = both.split_at_mut(width);
            vectorised!(for x in x.chunks_exact(width) {
                for (((x, centre), sum), square) in x.iter().zip(&centre).zip(&mut *sums).zip(&mut *squares) {
                    *sum += x - centre;
                    *square += (x - centre) * (x - centre);
                }
            });
            both
        });
        let [sums, squares] = channel_sums(tasks.collect(), channels);
        for at in 0..channels {
            let (mean, variance) =
                (centre[at] + sums[at] / rows, (squares[at] / rows - (sums[at] / rows).powi(2)).abs());
            let drift = [running_mean[at] - mean, running_variance[at] - variance * rows / (rows - 1.0)];
            for (part, value) in [mean, variance].into_iter().chain(drift).enumerate() {
                moments[part * channels + at] = value;
            }
        }
        (moments, vec![2, 2, channels], ())
    }

    /// Its inputs are always constants.
    fn backward(&self, _: [View<'_>; 3], _: Backward<'_, ()>) -> [Vec<f32>; 3] {
        Default::default()
    }

    fn plain(&self, [x, running_mean, running_variance]: [&Tensor; 3]) -> Result<Tensor> {
        let running = Tensor::stack(&[running_mean, running_variance], 0)?;
        let (mut moments, mut drift) = (Vec::new(), running.zeros_like()?);
        for group in self.groups.iter() {
            if group.is_empty() {
                moments.push(running.zeros_like()?);
                continue;
            }
            let ([mean, variance], rows) = (
                plain_moments(&x.narrow(0, 64 * group.start, 64 * group.len())?)?,
                64.0 * group.len() as f64,
            );
            moments.push(Tensor::stack(&[&mean, &variance], 0)?);
            drift = (drift + (&running - Tensor::stack(&[mean, (variance * (rows / (rows - 1.0)))?], 0)?)?)?;
        }
        moments.push(drift);
        Tensor::stack(&moments, 0)
    }
}

impl BatchNorm {
    fn floor(&self) -> f32 {
        if self.relu { 0.0 } else { f32::NEG_INFINITY }
    }
}

impl Operation<4> for BatchNorm {
    /// The inverse of each channel's deviation.
    type Saved = Vec<f32>;

    fn forward(&self, [x, gain, bias, moments]: [View<'_>; 4]) -> (Vec<f32>, Vec<usize>, Vec<f32>) {
        let (channels, floor) = (x.width(), self.floor());
        let (mean, variance) = moments[..2 * channels].split_at(channels);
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

    fn backward(&self, [x, gain, _, mean]: [View<'_>; 4], pass: Backward<'_, Vec<f32>>) -> [Vec<f32>; 4] {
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
        [gradient, of_gain, of_bias, Vec::new()]
    }

    fn plain(&self, [x, gain, bias, moments]: [&Tensor; 4]) -> Result<Tensor> {
        let standardise = |(index, group): (usize, std::ops::Range<usize>)| {
            let (x, given) = (x.narrow(0, 64 * group.start, 64 * group.len())?, moments.detach().get(index)?);
            let [mean, variance] =
                if self.own_moments { plain_moments(&x)? } else { [given.get(0)?, given.get(1)?] };
            x.broadcast_sub(&mean)?.broadcast_div(&(variance + f64::from(EPSILON))?.sqrt()?)
        };
        let groups = self.groups.iter().enumerate().filter(|(_, group)| !group.is_empty());
        let groups = groups.map(standardise).collect::<Result<Vec<_>>>()?;
        if groups.is_empty() {
            return Ok(x.clone());
        }
        let y = Tensor::cat(&groups, 0)?.broadcast_mul(gain)?.broadcast_add(bias)?;
        if self.relu { y.relu() } else { Ok(y) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Value, host,
        testing::{assert_close, assert_same_with, random, runs},
    };

    #[test]
    fn matches_its_twin() {
        let groups = runs(&[ROWS as u32 / 64 + 1]);
        for (own_moments, relu) in [(true, true), (true, false), (false, true)] {
            assert_same_with([&[ROWS + 64, 8], &[8], &[8]], |tape, [x, gain, bias]| {
                let of =
                    if own_moments { x.cut() } else { Value::constant(random("other", &[ROWS + 64, 8])) };
                let moments =
                    tape.apply(Moments { groups: groups.clone() }, [&of, &gain.cut(), &bias.cut()])?;
                tape.apply(BatchNorm { groups: groups.clone(), own_moments, relu }, [x, gain, bias, &moments])
            });
        }
    }

    #[test]
    fn a_large_mean_does_not_swamp_the_variance() {
        let (x, running, moments) = (
            (random("x", &[4096, 8]) + 1000.0).unwrap(),
            random("running", &[8]),
            Moments { groups: runs(&[64]) },
        );
        let (values, shape, ()) =
            host::read([&x, &running, &running], |views| moments.forward(views)).unwrap();
        let [fused, plain] =
            [host::tensor(values, shape), moments.plain([&x, &running, &running])].map(Result::unwrap);
        assert_close(&fused.narrow(1, 1, 1).unwrap(), &plain.narrow(1, 1, 1).unwrap(), "variance");
    }
}
