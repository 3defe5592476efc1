//! Inputs that are the same on every backend, and a forward and backward pass over them.

use anyhow::Result;
use chessprint_store::Seed;
use rand::Rng;

use crate::{Backend, Gradients, Init, Parameter, ParameterKind, Parameters, Recording, Tape, Value};

/// The sizes from which a case takes its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    /// A multiple of 20, and at least 80.
    pub rows: usize,
    /// A multiple of 3.
    pub width: usize,
    /// At least 3.
    pub boards: usize,
}

/// What is compared: an output, and then the gradient of each input and weight.
pub(super) type Results = Vec<Vec<f32>>;

/// Odd eighths between -1 and 1. bf16 holds them exactly, and no odd number of their products sums to a ReLU's
/// corner, so rounding cannot turn a gradient on or off.
pub(super) fn eighths(name: &str, count: usize) -> Vec<f32> {
    let mut rng = Seed(0).of(name).rng();
    (0..count).map(|_| rng.random_range(-4..4) as f32 / 4.0 + 0.125).collect()
}

/// One pass. Its inputs are parameters too, so that they have gradients.
pub(super) struct Fixture {
    pub parameters: Parameters,
    recording: Recording,
}

impl Fixture {
    pub fn new(backend: Backend) -> Self {
        Self { parameters: Parameters::new(Seed(0), backend), recording: Recording::new(backend) }
    }

    pub fn tape(&self) -> &Tape {
        self.recording.tape()
    }

    /// Builds a layer, and gives its parameters [`eighths`].
    pub fn layer<Layer>(&mut self, build: impl FnOnce(&mut Parameters) -> Result<Layer>) -> Result<Layer> {
        let first = self.parameters.all().len();
        let layer = build(&mut self.parameters)?;
        for parameter in &self.parameters.all()[first..] {
            // A running variance must be positive.
            let is_statistic = parameter.kind() == ParameterKind::Statistic;
            fill(parameter, |value| if is_statistic { value.abs() } else { value })?;
        }
        Ok(layer)
    }

    /// Gives the parameter of this name its [`eighths`] after a `change`.
    pub fn change(&self, name: &str, change: impl Fn(f32) -> f32) -> Result<()> {
        for parameter in self.parameters.all().iter().filter(|parameter| parameter.name() == name) {
            fill(parameter, &change)?;
        }
        Ok(())
    }

    /// A parameter of [`eighths`].
    pub fn weight(&mut self, name: &str, shape: &[usize]) -> Result<Value> {
        let weight = self.layer(|parameters| parameters.add(name, shape, Init::Constant(0.0)))?;
        Ok(self.tape().parameter(&weight))
    }

    /// An activation of [`eighths`] times `scale`, whose gradient goes to a parameter.
    pub fn scaled_input(&mut self, name: &str, shape: &[usize], scale: f32) -> Result<Value> {
        let weight = self.weight(name, shape)?;
        self.change(name, |value| scale * value)?;
        let tensor = match self.tape().backend().gpu() {
            Some(gpu) => weight.reals(gpu)?,
            None => weight.tensor().clone(),
        };
        Ok(self.tape().output(tensor, &[&weight]).with_backward(move |pass, input| {
            match pass.take(input)? {
                Some(gradient) => pass.add(&weight, gradient),
                None => Ok(()),
            }
        }))
    }

    /// An activation of [`eighths`].
    pub fn input(&mut self, name: &str, shape: &[usize]) -> Result<Value> {
        self.scaled_input(name, shape, 1.0)
    }

    pub fn finish(self, output: &Value) -> Result<Results> {
        let backend = self.parameters.backend();
        let values = output.to_vec()?;
        let grad_output = backend.tensor(eighths("gradient", values.len()), output.dims())?;
        let mut gradients = Gradients::zeros(&self.parameters)?;
        self.recording.backward(output, &grad_output, &mut gradients)?;
        let mut results = vec![values];
        for parameter in self.parameters.all() {
            results.push(gradients.of(parameter)?);
        }
        Ok(results)
    }
}

fn fill(parameter: &Parameter, change: impl Fn(f32) -> f32) -> Result<()> {
    let values = eighths(parameter.name(), parameter.tensor().elem_count());
    parameter.set(values.into_iter().map(change).collect())
}
