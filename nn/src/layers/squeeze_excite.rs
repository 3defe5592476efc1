use anyhow::{Result, ensure};

use super::{BatchNorm, Linear, NormGroups};
use crate::{Activation, Backend, OpKind, Parameters, SQUARES, Segments, Value, gpu::forms, ops};

/// The end of a residual block, as lc0 has it: batch norm, then a gate and a shift for each channel of each
/// board that follow from the board's means, then the skip connection and a ReLU.
///
/// The norm is part of it so that a GPU need never store the norm's output.
pub struct SqueezeExcite {
    norm: BatchNorm,
    squeeze: Linear,
    expand: Linear,
}

impl SqueezeExcite {
    /// The means of `channels` pass through a layer of `squeezed`.
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        norm: BatchNorm,
        channels: usize,
        squeezed: usize,
    ) -> Result<Self> {
        let part = |part| format!("{name}.{part}");
        Ok(Self {
            norm,
            squeeze: Linear::new(parameters, &part("squeeze"), channels, squeezed, Activation::Relu)?,
            expand: Linear::new(parameters, &part("expand"), squeezed, 2 * channels, Activation::Identity)?,
        })
    }

    /// `x` and `skip` are (boards x 64, channels). A `condition` (boards, 2 x channels) adds to the gates'
    /// logits and to the shifts.
    pub fn forward(
        &self,
        x: &Value,
        skip: &Value,
        condition: Option<&Value>,
        groups: &NormGroups,
    ) -> Result<Value> {
        ensure!(x.dims() == skip.dims(), "cannot add {:?} to {:?}", skip.dims(), x.dims());
        if let Some(gpu) = BatchNorm::kernels_for(x).filter(|gpu| gpu.trusts(OpKind::Excite)) {
            let inputs = self.norm.inputs(x, groups)?;
            return forms::squeeze_excite(gpu, inputs, skip, |means| self.controls(means, condition));
        }
        let x = self.norm.forward(x, groups)?;
        // Only the host reads these segments.
        let boards = Segments::new(vec![SQUARES as u32; x.rows() / SQUARES], Backend::Cpu)?;
        let means = x.tape().apply_cpu_form(ops::MeanPool { segments: boards }, [&x])?;
        let controls = self.controls(&means, condition)?;
        x.tape().apply_cpu_form(ops::Excite, [&x, &controls, skip])
    }

    /// From (boards, channels) to (boards, 2 x channels): the gates' logits, then the shifts.
    fn controls(&self, means: &Value, condition: Option<&Value>) -> Result<Value> {
        let controls = self.expand.project(&self.squeeze.forward(means)?)?;
        match condition {
            Some(condition) => controls.plus(condition),
            None => controls.finish(),
        }
    }
}
