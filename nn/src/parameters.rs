//! The tensors that training changes.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Tensor};
use chessprint_store::{Array, Seed};
use rand::Rng;
use rand_distr::StandardNormal;

use crate::{
    Backend,
    gpu::{AnyThreadTensor, PACK},
};

/// A named f32 tensor that training changes in place. Cheap to clone.
#[derive(Clone)]
pub struct Parameter {
    name: Arc<str>,
    /// Among its network's parameters.
    index: usize,
    kind: ParameterKind,
    backend: Backend,
    tensor: AnyThreadTensor,
    /// A copy in bf16 for a GPU's matrix products. Its storage is padded to whole packs.
    rounded: Option<AnyThreadTensor>,
}

/// How a parameter changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ParameterKind {
    /// By its gradient, with weight decay: matrices, filters and tables.
    Weight,
    /// By its gradient alone: gains and biases.
    Bias,
    /// As the running mean of what is observed. In place of a gradient it has its drift: the sum over
    /// shards of how far it lies above what each observed.
    Statistic,
}

/// How a parameter starts.
#[derive(Clone, Copy)]
pub enum Init {
    /// All at this value.
    Constant(f32),
    /// Normal, with this standard deviation.
    Normal(f32),
    /// Normal, about a mean other than zero.
    ShiftedNormal {
        /// Of the values.
        mean: f32,
        /// Their standard deviation.
        deviation: f32,
    },
    /// Uniform between two bounds.
    Uniform {
        /// The lower one.
        low: f32,
        /// The upper one.
        high: f32,
    },
    /// Uniform within 1 / sqrt(this many inputs), as in PyTorch.
    FanIn(usize),
    /// Uniform within sqrt(6 / this many inputs and outputs).
    Glorot(usize),
    /// An LSTM's bias: 1 in its second quarter, the forget gate's, and otherwise 0.
    ForgetBias,
    /// A [`ParameterKind::Statistic`] at this value.
    Statistic(f32),
}

impl Init {
    fn draw(self, count: usize, seed: Seed) -> Vec<f32> {
        let mut rng = seed.rng();
        let value = |index: usize| match self {
            Self::Constant(value) | Self::Statistic(value) => value,
            Self::Normal(deviation) => deviation * rng.sample::<f32, _>(StandardNormal),
            Self::ShiftedNormal { mean, deviation } => {
                mean + deviation * rng.sample::<f32, _>(StandardNormal)
            }
            Self::Uniform { low, high } => low + (high - low) * rng.random::<f32>(),
            Self::FanIn(inputs) => rng.random_range(-1.0..1.0) / (inputs as f32).sqrt(),
            Self::Glorot(ends) => rng.random_range(-1.0..1.0) * (6.0 / ends as f32).sqrt(),
            Self::ForgetBias => (4 * index / count == 1).into(),
        };
        (0..count).map(value).collect()
    }
}

impl Parameter {
    /// As PyTorch would name it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How it changes.
    pub fn kind(&self) -> ParameterKind {
        self.kind
    }

    /// The values, on the device.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// A copy of the values, on the host.
    pub fn to_array(&self) -> Result<Array> {
        Ok(Array { shape: self.tensor.dims().into(), values: self.backend.read(&self.tensor)? })
    }

    /// Replaces the values.
    pub fn set(&self, values: Vec<f32>) -> Result<()> {
        self.backend.assign(&self.tensor, &self.backend.tensor(values, self.tensor.dims())?)?;
        self.refresh_rounded()
    }

    pub(crate) fn index(&self) -> usize {
        self.index
    }

    pub(crate) fn rounded(&self) -> Option<&Tensor> {
        self.rounded.as_deref()
    }

    /// Must follow any change to the values, except by the kernel that writes both.
    pub(crate) fn refresh_rounded(&self) -> Result<()> {
        if let (Some(gpu), Some(rounded)) = (self.backend.gpu(), self.rounded()) {
            gpu.copy(&gpu.cast(&self.tensor, gpu.real())?, rounded)?;
        }
        Ok(())
    }
}

/// A network's parameters, in the order in which they were made.
pub struct Parameters {
    all: Vec<Parameter>,
    /// The indices of those that came trained, from a base network.
    inherited: HashSet<usize>,
    seed: Seed,
    backend: Backend,
}

impl Parameters {
    /// None yet.
    pub fn new(seed: Seed, backend: Backend) -> Self {
        Self { all: Vec::new(), inherited: HashSet::new(), seed: seed.of("weights"), backend }
    }

    /// A new parameter, whose first values follow from the seed and its name alone.
    pub fn add(&mut self, name: &str, shape: &[usize], init: Init) -> Result<Parameter> {
        let backend = self.backend;
        let count = shape.iter().product();
        let kind = match init {
            Init::Statistic(_) => ParameterKind::Statistic,
            _ if shape.len() > 1 => ParameterKind::Weight,
            _ => ParameterKind::Bias,
        };
        let tensor = if backend.gpu().is_none_or(|gpu| gpu.holds_values()) {
            backend.tensor(init.draw(count, self.seed.of(name)), shape)?
        } else {
            backend.zeros(shape)?
        };
        let rounded = match backend.gpu() {
            Some(gpu) if kind == ParameterKind::Weight && gpu.real() != DType::F32 => {
                let padded = gpu.reals(&[count.next_multiple_of(PACK)])?;
                Some(AnyThreadTensor::new(padded.narrow(0, 0, count)?.reshape(shape)?, backend))
            }
            _ => None,
        };
        let parameter = Parameter {
            name: name.into(),
            index: self.all.len(),
            kind,
            backend,
            tensor: AnyThreadTensor::new(tensor, backend),
            rounded,
        };
        parameter.refresh_rounded()?;
        self.all.push(parameter.clone());
        Ok(parameter)
    }

    /// Gives a parameter other values to start from.
    pub fn assign(&self, name: &str, values: &[f32]) -> Result<&Parameter> {
        let parameter = self.all.iter().find(|parameter| parameter.name() == name);
        let parameter = parameter
            .filter(|parameter| parameter.tensor.elem_count() == values.len())
            .with_context(|| format!("{name} does not fit its other layers"))?;
        parameter.set(values.into())?;
        Ok(parameter)
    }

    /// Gives a parameter values that are already trained, so that it learns at the optimiser's base rate.
    pub fn inherit(&mut self, name: &str, values: &[f32]) -> Result<()> {
        let index = self.assign(name, values)?.index;
        self.inherited.insert(index);
        Ok(())
    }

    pub(crate) fn is_inherited(&self, parameter: &Parameter) -> bool {
        self.inherited.contains(&parameter.index)
    }

    /// Every parameter.
    pub fn all(&self) -> &[Parameter] {
        &self.all
    }

    /// How many values they hold.
    pub fn value_count(&self) -> usize {
        self.all.iter().map(|parameter| parameter.tensor.elem_count()).sum()
    }

    /// Where they live, and what computes with them.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Copies the values out.
    pub fn save(&self) -> Result<BTreeMap<String, Array>> {
        self.all.iter().map(|parameter| Ok((parameter.name().into(), parameter.to_array()?))).collect()
    }

    /// Takes each parameter's values out of `arrays`.
    pub fn load(&self, arrays: &mut BTreeMap<String, Array>) -> Result<()> {
        for parameter in &self.all {
            parameter.set(take_array(arrays, parameter.name(), parameter.tensor.dims())?)?;
        }
        Ok(())
    }
}

/// Takes the values of the array called `name` out of `arrays`.
pub(crate) fn take_array(
    arrays: &mut BTreeMap<String, Array>,
    name: &str,
    expected: &[usize],
) -> Result<Vec<f32>> {
    let Array { shape, values } =
        arrays.remove(name).with_context(|| format!("the saved tensors lack {name}"))?;
    ensure!(
        shape == expected,
        "the saved {name} has the shape {shape:?}, and the network's has {expected:?}"
    );
    Ok(values)
}
