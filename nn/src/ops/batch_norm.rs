//! Batch norm over groups of boards, and the excitation that may follow it.

use std::ops::Range;

use candle_core::{Result, Tensor};

use super::{NORM_EPSILON, SQUARES};
use crate::{Operation, Segments};

/// From `x` (boards x 64, channels) and the running mean and variance, to (groups + 1, 2, channels): each
/// group's mean and biased variance, and last the drift. That is the sum, over the groups that have boards,
/// of how far the running values lie above the group's. As in PyTorch, the variance there is the unbiased one.
///
/// Its inputs are always constants. The CPU form takes one group, since on the CPU each shard is a pass.
pub(crate) struct Moments {
    /// Of boards.
    pub groups: Segments,
}

/// Standardises each channel of `x` (boards x 64, channels) by its group's `moments` (groups, 2, channels),
/// then applies `gain`, `bias` and perhaps a ReLU. The CPU form takes one group.
pub(crate) struct BatchNorm {
    /// Of boards.
    pub groups: Segments,
    /// The moments are those of `x` itself, so the gradient flows through them.
    pub uses_own_moments: bool,
    pub has_relu: bool,
}

/// The end of a squeeze-excitation block, as lc0 has it: `relu(sigmoid(gate) x + shift + skip)`.
///
/// `x` and `skip` are (boards x 64, channels). `controls` is (boards, 2 x channels): gates, then shifts.
pub(crate) struct Excite;

fn rows_of(x: &Tensor, boards: &Range<usize>) -> Result<Tensor> {
    x.narrow(0, SQUARES * boards.start, SQUARES * boards.len())
}

/// The mean and the biased variance of each channel, as (2, channels).
fn moments_of(x: &Tensor) -> Result<Tensor> {
    let mean = x.mean(0)?;
    let variance = x.broadcast_sub(&mean)?.sqr()?.mean(0)?;
    Tensor::stack(&[mean, variance], 0)
}

impl Operation<3> for Moments {
    const IS_PRECISE: bool = true;

    fn reference(&self, [x, running_mean, running_variance]: [&Tensor; 3]) -> Result<Tensor> {
        let running = Tensor::stack(&[running_mean, running_variance], 0)?;
        let mut moments = Vec::new();
        let mut drift = running.zeros_like()?;
        for group in self.groups.iter() {
            if group.is_empty() {
                moments.push(running.zeros_like()?);
                continue;
            }
            let own = moments_of(&rows_of(x, &group)?)?;
            let rows = (SQUARES * group.len()) as f32;
            let unbiased = own.broadcast_mul(&Tensor::new(&[[1.0], [rows / (rows - 1.0)]], x.device())?)?;
            drift = (drift + (&running - unbiased)?)?;
            moments.push(own);
        }
        moments.push(drift);
        Tensor::stack(&moments, 0)
    }
}

impl Operation<4> for BatchNorm {
    fn reference(&self, [x, gain, bias, moments]: [&Tensor; 4]) -> Result<Tensor> {
        let mut standardised = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            if group.is_empty() {
                continue;
            }
            let x = rows_of(x, &group)?;
            let moments = if self.uses_own_moments { moments_of(&x)? } else { moments.get(index)? };
            let deviation = (moments.get(1)? + f64::from(NORM_EPSILON))?.sqrt()?;
            standardised.push(x.broadcast_sub(&moments.get(0)?)?.broadcast_div(&deviation)?);
        }
        if standardised.is_empty() {
            return Ok(x.clone());
        }
        let y = Tensor::cat(&standardised, 0)?.broadcast_mul(gain)?.broadcast_add(bias)?;
        if self.has_relu { y.relu() } else { Ok(y) }
    }
}

impl Operation<3> for Excite {
    fn reference(&self, [x, controls, skip]: [&Tensor; 3]) -> Result<Tensor> {
        let channels = x.dim(1)?;
        let controls = controls.unsqueeze(1)?; // (boards, 1, 2 x channels)
        let gates = candle_nn::ops::sigmoid(&controls.narrow(2, 0, channels)?)?;
        let shifts = controls.narrow(2, channels, channels)?;
        let boards = x.reshape(((), SQUARES, channels))?;
        let excited = boards.broadcast_mul(&gates)?.broadcast_add(&shifts)?;
        (excited.reshape(x.shape())? + skip)?.relu()
    }
}
