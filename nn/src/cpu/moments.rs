//! The mean and variance of each channel over one group of boards, summed in batch norm's strips.

use rayon::prelude::*;

use super::{
    Backward, CpuForm, Output,
    batch_norm::{ChannelSums, TASK_ROWS, strip_of},
};
use crate::{
    host::View,
    ops::{Moments, SQUARES},
    vectorised,
};

impl CpuForm<3> for Moments {
    type Saved = ();

    fn forward(&self, [x, running_mean, running_variance]: [View<'_>; 3]) -> Output<()> {
        let channels = x.width();
        let rows = x.rows() as f32;
        let shape = vec![2, 2, channels];
        let mut values = vec![0.0; 4 * channels];
        if x.is_empty() {
            return Output { values, shape, saved: () };
        }

        // Summing about a value near the mean keeps the variance from cancelling.
        let centre = strip_of(channels, |channel| first_board_mean(x, channel));
        let partial_sums = x.par_chunks(TASK_ROWS * channels).map(|x| vectorised!(centred_sums(x, &centre)));
        let ChannelSums { sums, products: squares } = ChannelSums::of_tasks(partial_sums.collect(), channels);

        let (own, drift) = values.split_at_mut(2 * channels);
        let (mean, variance) = own.split_at_mut(channels);
        let (mean_drift, variance_drift) = drift.split_at_mut(channels);
        for channel in 0..channels {
            let offset = sums[channel] / rows;
            mean[channel] = centre[channel] + offset;
            variance[channel] = (squares[channel] / rows - offset.powi(2)).abs();
            let unbiased_variance = variance[channel] * rows / (rows - 1.0);
            mean_drift[channel] = running_mean[channel] - mean[channel];
            variance_drift[channel] = running_variance[channel] - unbiased_variance;
        }
        Output { values, shape, saved: () }
    }

    /// Its inputs are always constants.
    fn backward(&self, _: [View<'_>; 3], _: Backward<'_, ()>) -> [Vec<f32>; 3] {
        Default::default()
    }
}

fn first_board_mean(x: View<'_>, channel: usize) -> f32 {
    let squares = x[channel..].iter().step_by(x.width()).take(SQUARES);
    squares.sum::<f32>() / SQUARES as f32
}

/// The sums of `x - centre` and of its square, for [`ChannelSums`]. `centre` is a strip.
#[inline(always)]
fn centred_sums(x: &[f32], centre: &[f32]) -> Vec<f32> {
    let strip = centre.len();
    let mut both = vec![0.0; 2 * strip];
    let (sums, squares) = both.split_at_mut(strip);
    let squares = &mut squares[..strip];
    for x in x.chunks_exact(strip) {
        let x = &x[..strip];
        for i in 0..strip {
            let centred = x[i] - centre[i];
            sums[i] += centred;
            squares[i] += centred * centred;
        }
    }
    both
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Backend, Segments};

    #[test]
    fn a_large_mean_does_not_swamp_the_variance() {
        const CHANNELS: usize = 8;
        const ROWS: usize = 64 * SQUARES;
        // Each channel is a sine wave about 1000, whose variance is a half.
        let values: Vec<f32> = (0..ROWS * CHANNELS).map(|index| 1000.0 + (index as f32).sin()).collect();
        let x = View { shape: &[ROWS, CHANNELS], values: &values };
        let running = View { shape: &[CHANNELS], values: &[0.0; CHANNELS] };
        let moments = Moments { groups: Segments::new([64], Backend::Cpu).unwrap() };
        let output = moments.forward([x, running, running]);
        for variance in &output.values[CHANNELS..2 * CHANNELS] {
            assert!((variance - 0.5).abs() < 1e-3, "{variance}");
        }
    }
}
