use anyhow::ensure;
use candle_core::{Result, Tensor};

use crate::{Operation, Value};

/// What PyTorch adds to the mean square of f32 values.
pub(crate) const RMS_EPSILON: f32 = f32::EPSILON;

/// Adds `x` and `branch` (rows, width), divides each row by its root mean square, and applies `gain` (width).
pub(crate) struct AddRmsNorm;

impl Operation<3> for AddRmsNorm {
    fn reference(&self, [x, branch, gain]: [&Tensor; 3]) -> Result<Tensor> {
        // candle-nn's faster form has no backward pass.
        candle_nn::ops::rms_norm_slow(&(x + branch)?, gain, RMS_EPSILON)
    }
}

impl Value {
    /// The RMS norm of the sum with a value of the same shape, as a post-norm transformer takes it.
    pub fn add_rms_norm(&self, branch: &Self, gain: &Self) -> anyhow::Result<Self> {
        ensure!(self.dims() == branch.dims(), "cannot add {:?} to {:?}", branch.dims(), self.dims());
        ensure!(self.width() == gain.width(), "a gain of {} is given {:?}", gain.width(), self.dims());
        self.tape().apply_cpu_form(AddRmsNorm, [self, branch, gain])
    }
}
