//! Batch norm over one group of boards.
//!
//! The loops take a strip of several rows as one, so that they are long enough to vectorise however few the
//! channels. Each channel's numbers are repeated to the length of a strip.

use rayon::prelude::*;

use super::{
    Backward, CpuForm, Output,
    activation::{at_least, output_floor},
    simd::{sum_rows, sum_tasks},
};
use crate::{
    host::View,
    ops::{BatchNorm, NORM_EPSILON, SQUARES},
    vectorised,
};

/// Rows in one task.
pub(super) const TASK_ROWS: usize = 16 * SQUARES;
/// Rows in one strip.
const STRIP_ROWS: usize = 8;

/// Each channel's value, repeated for each row of a strip.
pub(super) fn strip_of(channels: usize, value: impl Fn(usize) -> f32) -> Vec<f32> {
    (0..STRIP_ROWS * channels).map(|index| value(index % channels)).collect()
}

/// Two sums over the rows, for each channel.
pub(super) struct ChannelSums {
    /// Of some value.
    pub sums: Vec<f32>,
    /// Of that value times the centred `x`.
    pub products: Vec<f32>,
}

impl ChannelSums {
    /// Adds up the tasks' results, each of which is a strip of sums and then a strip of products.
    pub fn of_tasks(tasks: Vec<Vec<f32>>, channels: usize) -> Self {
        let strip = STRIP_ROWS * channels;
        let both = sum_tasks(tasks, 2 * strip);
        let (sums, products) = both.split_at(strip);
        Self { sums: sum_rows(sums, channels), products: sum_rows(products, channels) }
    }
}

impl CpuForm<4> for BatchNorm {
    /// The inverse of each channel's standard deviation.
    type Saved = Vec<f32>;

    fn forward(&self, [x, gain, bias, moments]: [View<'_>; 4]) -> Output<Vec<f32>> {
        let channels = x.width();
        let task_size = TASK_ROWS * channels;
        let floor = output_floor(self.has_relu);
        let (mean, variance) = moments[..2 * channels].split_at(channels);
        let inverse_std: Vec<f32> =
            variance.iter().map(|variance| (variance + NORM_EPSILON).sqrt().recip()).collect();
        let scale = strip_of(channels, |channel| gain[channel] * inverse_std[channel]);
        let shift = strip_of(channels, |channel| bias[channel] - mean[channel] * scale[channel]);

        let mut y = vec![0.0; x.len()];
        y.par_chunks_mut(task_size).zip(x.par_chunks(task_size)).for_each(|(y, x)| {
            vectorised!(scale_and_shift(y, x, &scale, &shift, floor));
        });
        Output { values: y, shape: x.shape.into(), saved: inverse_std }
    }

    fn backward(&self, [x, gain, _, moments]: [View<'_>; 4], pass: Backward<'_, Vec<f32>>) -> [Vec<f32>; 4] {
        let Backward { y, grad_y: mut gradient, saved: inverse_std, .. } = pass;
        let channels = x.width();
        let task_size = TASK_ROWS * channels;
        let floor = output_floor(self.has_relu);
        let mean = strip_of(channels, |channel| moments[channel]);

        let tasks = (gradient.par_chunks_mut(task_size), x.par_chunks(task_size), y.par_chunks(task_size));
        let partial_sums = tasks
            .into_par_iter()
            .map(|(gradient, x, y)| vectorised!(mask_and_sum(gradient, x, y, &mean, floor)));
        let ChannelSums { sums: grad_bias, products } =
            ChannelSums::of_tasks(partial_sums.collect(), channels);
        let grad_gain: Vec<f32> =
            (0..channels).map(|channel| products[channel] * inverse_std[channel]).collect();

        // Each row's weight in the moments, through which `slope` and `shift` carry the gradient.
        let share = if self.uses_own_moments { 1.0 / x.rows() as f32 } else { 0.0 };
        let scale = strip_of(channels, |channel| gain[channel] * inverse_std[channel]);
        let slope =
            strip_of(channels, |channel| -share * grad_gain[channel] * inverse_std[channel] * scale[channel]);
        let shift = strip_of(channels, |channel| {
            -share * grad_bias[channel] * scale[channel] - slope[channel] * mean[channel]
        });
        gradient.par_chunks_mut(task_size).zip(x.par_chunks(task_size)).for_each(|(gradient, x)| {
            vectorised!(input_gradient(gradient, x, &scale, &slope, &shift));
        });
        [gradient, grad_gain, grad_bias, Vec::new()]
    }
}

/// `y = x scale + shift`, or `floor` if that is more. `scale` and `shift` are strips.
#[inline(always)]
fn scale_and_shift(y: &mut [f32], x: &[f32], scale: &[f32], shift: &[f32], floor: f32) {
    let strip = scale.len();
    let shift = &shift[..strip];
    for (y, x) in y.chunks_exact_mut(strip).zip(x.chunks_exact(strip)) {
        let y = &mut y[..strip];
        let x = &x[..strip];
        for i in 0..strip {
            y[i] = at_least(x[i] * scale[i] + shift[i], floor);
        }
    }
}

/// Takes the gradient back through the ReLU, and returns its sums for [`ChannelSums`]. `mean` is a strip.
#[inline(always)]
fn mask_and_sum(gradient: &mut [f32], x: &[f32], y: &[f32], mean: &[f32], floor: f32) -> Vec<f32> {
    let strip = mean.len();
    let mut both = vec![0.0; 2 * strip];
    let (sums, products) = both.split_at_mut(strip);
    let products = &mut products[..strip];
    for (index, gradient) in gradient.chunks_exact_mut(strip).enumerate() {
        let gradient = &mut gradient[..strip];
        let x = &x[index * strip..][..strip];
        let y = &y[index * strip..][..strip];
        for i in 0..strip {
            let masked = if y[i] > floor { gradient[i] } else { 0.0 };
            gradient[i] = masked;
            sums[i] += masked;
            products[i] += masked * (x[i] - mean[i]);
        }
    }
    both
}

/// `gradient = gradient scale + x slope + shift`, where `scale`, `slope` and `shift` are strips.
#[inline(always)]
fn input_gradient(gradient: &mut [f32], x: &[f32], scale: &[f32], slope: &[f32], shift: &[f32]) {
    let strip = scale.len();
    let slope = &slope[..strip];
    let shift = &shift[..strip];
    for (gradient, x) in gradient.chunks_exact_mut(strip).zip(x.chunks_exact(strip)) {
        let gradient = &mut gradient[..strip];
        let x = &x[..strip];
        for i in 0..strip {
            gradient[i] = gradient[i] * scale[i] + x[i] * slope[i] + shift[i];
        }
    }
}
