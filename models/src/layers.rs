//! Operations together with their parameters.

use anyhow::Result;
use candle_core::Tensor;

use crate::{
    Parameters, Tape, Value,
    ops::{self, Activation, Runs},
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

    /// One that starts as Keras's do: Glorot's weights, and no bias.
    pub fn glorot(
        parameters: &mut Parameters,
        name: &str,
        [inputs, outputs]: [usize; 2],
        activation: Activation,
    ) -> Result<Self> {
        Ok(Self {
            weight: parameters.add(
                &format!("{name}.weight"),
                &[outputs, inputs],
                Start::Glorot(inputs + outputs),
            )?,
            bias: parameters.add(&format!("{name}.bias"), &[outputs], Start::Constant(0.0))?,
            activation,
        })
    }

    /// One whose output starts at zero, so that adding it to a trained network changes nothing.
    pub fn silent(parameters: &mut Parameters, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        Ok(Self {
            weight: parameters.add(&format!("{name}.weight"), &[outputs, inputs], Start::Constant(0.0))?,
            bias: parameters.add(&format!("{name}.bias"), &[outputs], Start::Constant(0.0))?,
            activation: Activation::None,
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
    filters: ops::Filters,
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
            filters: ops::Filters::default(),
            activation,
        })
    }

    pub fn forward(&self, tape: &mut Tape, x: &Value, statistics: &Statistics) -> Result<Value> {
        let convolution = ops::Convolution { settled: tape.is_settled.then(|| self.filters.clone()) };
        let (x, [mean, variance]) = (tape.apply(convolution, [x, &self.weight])?, &self.running);
        let Statistics { groups, is_training } = statistics.clone();
        let moments = if is_training {
            let moments = tape
                .apply(ops::Moments { groups: groups.clone() }, [&x.cut(), &mean.cut(), &variance.cut()])?;
            let drift = moments.read()?.get(groups.count())?;
            tape.observe(mean, drift.get(0)?);
            tape.observe(variance, drift.get(1)?);
            moments
        } else {
            Value::constant(Tensor::stack(&[mean.read()?, variance.read()?], 0)?.unsqueeze(0)?)
        };
        let norm =
            ops::BatchNorm { groups, own_moments: is_training, relu: self.activation == Activation::Relu };
        Ok(tape.apply(norm, [&x, &self.gain, &self.bias, &moments])?)
    }
}

/// Where batch norm takes its statistics from.
#[derive(Clone)]
pub struct Statistics {
    /// Of boards: in training one group for each shard, and otherwise a single one.
    pub groups: Runs,
    /// From each group itself, and not from the running values.
    pub is_training: bool,
}
