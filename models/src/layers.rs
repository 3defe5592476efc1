//! Operations together with their parameters.

use anyhow::Result;

use crate::{
    Parameters, Tape, Value,
    ops::{self, Activation},
    parameters::Start,
};

pub struct Linear {
    weight: Value,
    bias: Value,
    activation: Activation,
}

impl Linear {
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        outputs: usize,
        activation: Activation,
    ) -> Result<Self> {
        Ok(Self {
            weight: parameters.add(&format!("{name}.weight"), &[outputs, inputs], Start::FanIn(inputs))?,
            bias: parameters.add(&format!("{name}.bias"), &[outputs], Start::FanIn(inputs))?,
            activation,
        })
    }

    /// Reads `x` as rows of this layer's inputs, whatever its shape.
    pub fn forward(&self, tape: &mut Tape, x: &Value) -> Result<Value> {
        Ok(tape.apply(ops::Linear(self.activation), [x, &self.weight, &self.bias])?)
    }
}

pub struct LayerNorm {
    gain: Value,
    bias: Value,
}

impl LayerNorm {
    pub fn new(parameters: &mut Parameters, name: &str, width: usize) -> Result<Self> {
        Ok(Self {
            gain: parameters.add(&format!("{name}.weight"), &[width], Start::Constant(1.0))?,
            bias: parameters.add(&format!("{name}.bias"), &[width], Start::Constant(0.0))?,
        })
    }

    pub fn forward(&self, tape: &mut Tape, x: &Value) -> Result<Value> {
        Ok(tape.apply(ops::LayerNorm, [x, &self.gain, &self.bias])?)
    }
}
