use anyhow::{Result, ensure};

use crate::{Activation, Init, OpKind, Parameter, Parameters, Segments, Value, gpu::forms, ops};

/// `activation(x weightᵀ + bias)`.
pub struct Linear {
    /// (outputs, inputs)
    weight: Parameter,
    bias: Option<Parameter>,
    activation: Activation,
}

/// A linear layer's output, whose bias may be left for the next kernel to add as it reads. That saves a GPU
/// a pass over memory.
pub struct Projection {
    pub(super) product: Value,
    pub(super) bias: Option<Value>,
}

impl Linear {
    /// One that starts as PyTorch's do.
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        outputs: usize,
        activation: Activation,
    ) -> Result<Self> {
        Ok(Self {
            weight: parameters.add(&format!("{name}.weight"), &[outputs, inputs], Init::FanIn(inputs))?,
            bias: Some(parameters.add(&format!("{name}.bias"), &[outputs], Init::FanIn(inputs))?),
            activation,
        })
    }

    /// One that starts as Keras's do: Glorot's weights, and no bias.
    pub fn glorot(
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        outputs: usize,
        activation: Activation,
    ) -> Result<Self> {
        let init = Init::Glorot(inputs + outputs);
        Ok(Self {
            weight: parameters.add(&format!("{name}.weight"), &[outputs, inputs], init)?,
            bias: Some(parameters.add(&format!("{name}.bias"), &[outputs], Init::Constant(0.0))?),
            activation,
        })
    }

    /// One whose output starts at zero, so that adding it to a trained network changes nothing.
    pub fn zeros(parameters: &mut Parameters, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        Ok(Self {
            weight: parameters.add(&format!("{name}.weight"), &[outputs, inputs], Init::Constant(0.0))?,
            bias: Some(parameters.add(&format!("{name}.bias"), &[outputs], Init::Constant(0.0))?),
            activation: Activation::Identity,
        })
    }

    /// One that is only a matrix.
    pub fn without_bias(
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self> {
        Ok(Self {
            weight: parameters.add(&format!("{name}.weight"), &[outputs, inputs], Init::FanIn(inputs))?,
            bias: None,
            activation: Activation::Identity,
        })
    }

    /// Whether its weights are all zero, as those of [`zeros`](Self::zeros) are until they have had a gradient.
    pub fn is_zero(&self) -> Result<bool> {
        Ok(self.weight.to_array()?.values.iter().all(|&weight| weight == 0.0))
    }

    /// Reads `x` as rows of this layer's inputs, whatever its shape, and gives (rows, outputs).
    pub fn forward(&self, x: &Value) -> Result<Value> {
        self.project(x)?.finish()
    }

    /// The same, for an operation that can add the bias itself.
    pub fn project(&self, x: &Value) -> Result<Projection> {
        let tape = x.tape();
        let weight = tape.parameter(&self.weight);
        let bias = self.bias.as_ref().map(|bias| tape.parameter(bias));
        ensure!(
            x.tensor().elem_count().is_multiple_of(weight.width()),
            "{} takes rows of {}, and is given {:?}",
            self.weight.name(),
            weight.width(),
            x.dims()
        );
        let Some(gpu) = tape.kernels_for(OpKind::Linear) else {
            let has_relu = self.activation == Activation::Relu;
            let bias = match bias {
                Some(bias) => bias,
                None => tape.constant(tape.backend().zeros(&[weight.rows()])?),
            };
            let y = tape.apply_cpu_form(ops::Linear { has_relu }, [x, &weight, &bias])?;
            return Ok(Projection::finished(if has_relu { y } else { y.activate(self.activation)? }));
        };
        let projection = Projection { product: forms::matmul(gpu, x, &weight)?, bias };
        match self.activation {
            Activation::Identity => Ok(projection),
            activation if gpu.trusts(activation.kind()) => {
                let y = forms::activate(gpu, &projection.product, projection.bias, activation)?;
                Ok(Projection::finished(y))
            }
            activation => Ok(Projection::finished(projection.finish()?.activate(activation)?)),
        }
    }
}

impl Projection {
    fn finished(y: Value) -> Self {
        Self { product: y, bias: None }
    }

    /// With the bias added.
    pub fn finish(self) -> Result<Value> {
        match self.product.tape().backend().gpu() {
            Some(gpu) if self.bias.is_some() => {
                forms::activate(gpu, &self.product, self.bias, Activation::Identity)
            }
            _ => Ok(self.product),
        }
    }

    /// The sum with a value of the same shape.
    pub fn plus(self, other: &Value) -> Result<Value> {
        let dims = self.product.dims();
        ensure!(dims == other.dims(), "cannot add {:?} to {dims:?}", other.dims());
        match other.tape().kernels_for(OpKind::Add) {
            Some(gpu) => forms::add(gpu, &self.product, self.bias, other),
            None => other.add(&self.finish()?),
        }
    }

    /// Multi-head self-attention within each window, from queries, keys and values as
    /// (rows, 3 x heads x size) to (rows, heads x size).
    pub fn attention(self, windows: &Segments, heads: usize) -> Result<Value> {
        let qkv = &self.product;
        ensure!(windows.rows() == qkv.rows(), "windows of {} rows hold {}", windows.rows(), qkv.rows());
        ensure!(qkv.width().is_multiple_of(3 * heads), "{} columns are not of {heads} heads", qkv.width());
        let attention = ops::Attention { windows: windows.clone(), heads };
        if let Some(gpu) = qkv.tape().kernels_for(OpKind::Attention) {
            return forms::attention(gpu, &self.product, self.bias, attention);
        }
        let qkv = self.finish()?;
        qkv.tape().apply_cpu_form(attention, [&qkv])
    }
}
