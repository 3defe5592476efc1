use candle_core::{Result, Tensor};

use super::NORM_EPSILON;
use crate::Operation;

/// Standardises each row of `x` (rows, width), then applies `gain` and `bias` (width).
pub(crate) struct LayerNorm;

impl Operation<3> for LayerNorm {
    fn reference(&self, [x, gain, bias]: [&Tensor; 3]) -> Result<Tensor> {
        // candle-nn's faster form has no backward pass.
        candle_nn::ops::layer_norm_slow(x, gain, bias, NORM_EPSILON)
    }
}
