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

/// A convolution, batch norm, and perhaps a ReLU.
pub struct ConvolutionBlock {
    weight: Value,
    gain: Value,
    bias: Value,
    running: [Value; 2],
    activation: Activation,
}

impl ConvolutionBlock {
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        outputs: usize,
        activation: Activation,
    ) -> Result<Self> {
        let weight = parameters.add(
            &format!("{name}.conv.weight"),
            &[outputs, inputs, 3, 3],
            Start::FanIn(9 * inputs),
        )?;
        let mut vector = |part, start| parameters.add(&format!("{name}.norm.{part}"), &[outputs], start);
        Ok(Self {
            weight,
            gain: vector("weight", Start::Constant(1.0))?,
            bias: vector("bias", Start::Constant(0.0))?,
            running: [
                vector("running_mean", Start::Statistic(0.0))?,
                vector("running_var", Start::Statistic(1.0))?,
            ],
            activation,
        })
    }

    pub fn forward(&self, tape: &mut Tape, x: &Value, is_training: bool) -> Result<Value> {
        let x = tape.apply(ops::Convolution, [x, &self.weight])?;
        let rows = x.detached().dim(0)? as f64;
        let own_moments = is_training && rows > 0.0;
        let mut moments = self.running.each_ref().map(Value::detached);
        if own_moments {
            moments = ops::BatchNorm::moments(&x.detached(), tape.kernels())?;
        }
        if is_training {
            // As in PyTorch, the running variance is the unbiased one.
            tape.observe(&self.running[0], moments[0].copy()?);
            tape.observe(
                &self.running[1],
                (&moments[1] * if own_moments { rows / (rows - 1.0) } else { 1.0 })?,
            );
        }
        let ([mean, variance], relu) = (moments.map(Value::constant), self.activation == Activation::Relu);
        Ok(tape.apply(ops::BatchNorm { own_moments, relu }, [&x, &self.gain, &self.bias, &mean, &variance])?)
    }
}
