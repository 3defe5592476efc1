use candle_core::{Result, Tensor};

use super::SQUARES;
use crate::{Operation, cpu::FilterCache};

/// A 3 x 3 convolution with zero padding and no bias, of `x` (boards x 64, channels) with `weight`
/// (outputs, inputs, 3, 3). Channels and outputs are multiples of 8; channels past the inputs are ignored.
pub(crate) struct Convolution {
    /// For weights that no longer change. On the CPU, transforming them takes longer than convolving a board.
    pub filter_cache: Option<FilterCache>,
}

impl Operation<2> for Convolution {
    /// As a product with each square's neighbours, since candle's own convolution goes backward very slowly.
    fn reference(&self, [x, weight]: [&Tensor; 2]) -> Result<Tensor> {
        let rows = x.dim(0)?;
        let (outputs, inputs, ..) = weight.dims4()?;
        let boards = x.narrow(1, 0, inputs)?.reshape((rows / SQUARES, 8, 8, inputs))?;
        let padded = boards.pad_with_zeros(1, 1, 1)?.pad_with_zeros(2, 1, 1)?;
        let mut taps = Vec::new();
        for down in 0..3 {
            for across in 0..3 {
                taps.push(padded.narrow(1, down, 8)?.narrow(2, across, 8)?);
            }
        }
        let patches = Tensor::cat(&taps, 3)?.reshape((rows, 9 * inputs))?;
        patches.matmul(&weight.permute((2, 3, 1, 0))?.reshape((9 * inputs, outputs))?)
    }
}
