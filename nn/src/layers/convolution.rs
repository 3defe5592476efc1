use anyhow::{Result, ensure};

use crate::{Init, OpKind, Parameter, Parameters, SQUARES, Value, cpu::FilterCache, gpu::forms, ops};

/// A 3 x 3 convolution of boards, with zero padding and no bias.
pub struct Convolution {
    /// (outputs, inputs, 3, 3)
    weight: Parameter,
    filter_cache: FilterCache,
}

impl Convolution {
    /// `outputs` must be a multiple of 8.
    pub fn new(parameters: &mut Parameters, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        ensure!(outputs.is_multiple_of(8), "{name} has {outputs} filters, which is no multiple of 8");
        let shape = [outputs, inputs, 3, 3];
        Ok(Self {
            weight: parameters.add(&format!("{name}.weight"), &shape, Init::FanIn(9 * inputs))?,
            filter_cache: FilterCache::default(),
        })
    }

    /// From (boards x 64, channels) to (boards x 64, outputs). The channels are a multiple of 8, and those
    /// past the inputs are ignored.
    pub fn forward(&self, x: &Value) -> Result<Value> {
        let tape = x.tape();
        let weight = tape.parameter(&self.weight);
        let has_channels = x.width().is_multiple_of(8) && x.width() >= weight.dims()[1];
        ensure!(
            has_channels && x.rows().is_multiple_of(SQUARES),
            "{} is given {:?}",
            self.weight.name(),
            x.dims()
        );
        if let Some(gpu) = tape.kernels_for(OpKind::Convolution) {
            return forms::convolution(gpu, x, weight);
        }
        let filter_cache = tape.is_frozen().then(|| self.filter_cache.clone());
        tape.apply_cpu_form(ops::Convolution { filter_cache }, [x, &weight])
    }
}
