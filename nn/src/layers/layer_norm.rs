use anyhow::{Result, ensure};

use super::Projection;
use crate::{
    Init, OpKind, Parameter, Parameters, Value,
    gpu::forms::{self, Branch},
    ops,
};

/// Standardises each row, then applies a gain and a bias.
pub struct LayerNorm {
    gain: Parameter,
    bias: Parameter,
}

impl LayerNorm {
    /// For rows of `width`.
    pub fn new(parameters: &mut Parameters, name: &str, width: usize) -> Result<Self> {
        Ok(Self {
            gain: parameters.add(&format!("{name}.weight"), &[width], Init::Constant(1.0))?,
            bias: parameters.add(&format!("{name}.bias"), &[width], Init::Constant(0.0))?,
        })
    }

    /// `x` is (rows, width).
    pub fn forward(&self, x: &Value) -> Result<Value> {
        ResidualStream::new(x.clone()).normalised(self)
    }
}

/// The running sum of a pre-norm transformer. Each branch is added only when the sum is next read, so that a
/// GPU adds it, with its bias, in the layer norm's own kernel.
pub struct ResidualStream {
    sum: Value,
    pending: Option<Projection>,
}

impl ResidualStream {
    /// Starts at `x` (rows, width).
    pub fn new(x: Value) -> Self {
        Self { sum: x, pending: None }
    }

    /// Adds a branch's output.
    pub fn add(&mut self, branch: Projection) -> Result<()> {
        let dims = branch.product.dims();
        ensure!(dims == self.sum.dims(), "cannot add {dims:?} to {:?}", self.sum.dims());
        self.add_pending()?;
        self.pending = Some(branch);
        Ok(())
    }

    /// The layer norm of the sum so far.
    pub fn normalised(&mut self, norm: &LayerNorm) -> Result<Value> {
        let tape = self.sum.tape().clone();
        let gain = tape.parameter(&norm.gain);
        let bias = tape.parameter(&norm.bias);
        ensure!(self.sum.width() == gain.width(), "{} is given {:?}", norm.gain.name(), self.sum.dims());
        let Some(gpu) = tape.kernels_for(OpKind::LayerNorm) else {
            self.add_pending()?;
            return tape.apply_cpu_form(ops::LayerNorm, [&self.sum, &gain, &bias]);
        };
        let branch = self.pending.take().map(|Projection { product, bias }| Branch { product, bias });
        let output = forms::layer_norm(gpu, &self.sum, branch, gain, bias)?;
        self.sum = output.sum;
        Ok(output.normalised)
    }

    /// The whole sum.
    pub fn finish(mut self) -> Result<Value> {
        self.add_pending()?;
        Ok(self.sum)
    }

    fn add_pending(&mut self) -> Result<()> {
        if let Some(branch) = self.pending.take() {
            self.sum = branch.plus(&self.sum)?;
        }
        Ok(())
    }
}
