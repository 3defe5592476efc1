use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use candle_core::{Tensor, Var};
use chessprint_store::{Array, Seed};
use rand::Rng;
use rand_distr::StandardNormal;

use crate::{Backend, Value};

/// A tensor that training changes.
pub struct Parameter {
    /// As PyTorch would name it.
    pub name: String,
    /// The values.
    pub variable: Var,
    /// How they change.
    pub kind: Kind,
    /// Whether they came trained, from a base network.
    pub is_inherited: bool,
}

/// How a parameter changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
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
pub(crate) enum Start {
    Constant(f32),
    /// With this standard deviation.
    Normal(f32),
    /// Uniform within 1 / sqrt(this many inputs), as in PyTorch.
    FanIn(usize),
    /// Uniform within sqrt(6 / this many inputs and outputs).
    Glorot(usize),
    /// An LSTM's bias: 1 in its second quarter, the forget gate's, and otherwise 0.
    Remembering,
    /// A [`Kind::Statistic`] at this value.
    Statistic(f32),
}

/// A network's parameters, in the order in which they were made.
pub struct Parameters {
    all: Vec<Parameter>,
    seed: Seed,
    backend: Backend,
}

impl Parameters {
    pub(crate) fn new(seed: Seed, backend: Backend) -> Self {
        Self { all: Vec::new(), seed: seed.of("weights"), backend }
    }

    /// Its first values follow from the seed and its name alone.
    pub(crate) fn add(&mut self, name: &str, shape: &[usize], start: Start) -> Result<Value> {
        let mut rng = self.seed.of(name).rng();
        let count: usize = shape.iter().product();
        let draw = |at: usize| match start {
            Start::Remembering => (4 * at / count == 1).into(),
            Start::Constant(value) | Start::Statistic(value) => value,
            Start::Normal(deviation) => deviation * rng.sample::<f32, _>(StandardNormal),
            Start::Glorot(ends) => rng.random_range(-1.0..1.0) * (6.0 / ends as f32).sqrt(),
            Start::FanIn(inputs) => rng.random_range(-1.0..1.0) / (inputs as f32).sqrt(),
        };
        let values = (0..count).map(draw).collect();
        let variable = Var::from_vec(values, shape, self.backend.device())?;
        let value = Value::parameter(self.all.len(), variable.as_tensor());
        let kind = match start {
            Start::Statistic(_) => Kind::Statistic,
            _ if shape.len() > 1 => Kind::Weight,
            _ => Kind::Bias,
        };
        self.all.push(Parameter { name: name.into(), variable, kind, is_inherited: false });
        Ok(value)
    }

    /// Gives a parameter values that are already trained.
    pub(crate) fn inherit(&mut self, name: &str, values: &[f32]) -> Result<()> {
        let fits = |parameter: &&mut Parameter| {
            parameter.name == name && parameter.variable.elem_count() == values.len()
        };
        let parameter = self
            .all
            .iter_mut()
            .find(fits)
            .with_context(|| format!("{name} does not fit its other layers"))?;
        parameter.is_inherited = true;
        Ok(parameter.variable.set(&Tensor::from_slice(
            values,
            parameter.variable.shape(),
            self.backend.device(),
        )?)?)
    }

    /// Every parameter. [`Gradients`](crate::Gradients) have the same order.
    pub fn all(&self) -> &[Parameter] {
        &self.all
    }

    /// Where they live, and what computes with them.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Copies the values out.
    pub fn save(&self) -> Result<BTreeMap<String, Array>> {
        self.all
            .iter()
            .map(|parameter| Ok((parameter.name.clone(), to_array(&parameter.variable)?)))
            .collect()
    }

    /// Takes each parameter's values out of `arrays`.
    pub fn load(&self, arrays: &mut BTreeMap<String, Array>) -> Result<()> {
        self.all.iter().try_for_each(|parameter| restore(&parameter.variable, &parameter.name, arrays))
    }
}

/// A tensor's values in host memory.
pub fn to_array(tensor: &Tensor) -> Result<Array> {
    Ok(Array { shape: tensor.dims().into(), values: tensor.detach().flatten_all()?.to_vec1()? })
}

/// Sets `variable` to the array called `name`, which it takes out of `arrays`.
pub fn restore(variable: &Var, name: &str, arrays: &mut BTreeMap<String, Array>) -> Result<()> {
    let Array { shape, values } =
        arrays.remove(name).with_context(|| format!("the saved tensors lack {name}"))?;
    ensure!(
        shape == variable.dims(),
        "the saved {name} has the shape {shape:?}, and the network's has {:?}",
        variable.dims()
    );
    Ok(variable.set(&Tensor::from_vec(values, shape, variable.device())?)?)
}
