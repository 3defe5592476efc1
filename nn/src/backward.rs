//! The gradients that are on their way from a network's output to its parameters.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use candle_core::Tensor;

use crate::{Backend, Gradients, Value, gpu::Gpu, host, simd, value::Origin};

/// What each step of a backward pass takes its outputs' gradients from, and adds its inputs' to.
pub(crate) struct BackwardPass<'a> {
    backend: Backend,
    /// On the CPU, each activation's gradient so far. A step owns what it takes, and may overwrite it.
    sums: HashMap<usize, Vec<f32>>,
    /// On a GPU, the terms of each activation's gradient. They may be shared, so no step changes one. They
    /// are not added until they are needed, since some kernels can add two as they read them.
    terms: HashMap<usize, Vec<Tensor>>,
    gradients: &'a mut Gradients,
}

impl<'a> BackwardPass<'a> {
    pub fn new(backend: Backend, gradients: &'a mut Gradients) -> Self {
        Self { backend, sums: HashMap::new(), terms: HashMap::new(), gradients }
    }

    pub fn gradients(&mut self) -> &mut Gradients {
        self.gradients
    }

    /// On the CPU, the gradient of an activation. `None` if the output did not depend on it.
    pub fn take_values(&mut self, value: &Value) -> Option<Vec<f32>> {
        let Origin::Activation(number) = value.origin() else { return None };
        self.sums.remove(&number)
    }

    /// On the CPU, adds to a value's gradient.
    pub fn add_values(&mut self, value: &Value, gradient: Vec<f32>) -> Result<()> {
        match value.origin() {
            Origin::Constant => {}
            Origin::Parameter(index) => self.gradients.add_values(index, gradient)?,
            Origin::Activation(number) => match self.sums.get_mut(&number) {
                Some(sum) => simd::add(sum, &gradient),
                None => drop(self.sums.insert(number, gradient)),
            },
        }
        Ok(())
    }

    /// The gradient of an activation, in its shape and type. `None` if the output did not depend on it.
    pub fn take(&mut self, value: &Value) -> Result<Option<Tensor>> {
        match self.backend.gpu() {
            Some(gpu) => Ok(self.take_terms(gpu, value, 1)?.pop()),
            None => {
                Ok(self.take_values(value).map(|values| host::tensor(values, value.dims())).transpose()?)
            }
        }
    }

    /// On a GPU, the gradient of an activation as at most `most` terms.
    pub fn take_terms(&mut self, gpu: &Gpu, value: &Value, most: usize) -> Result<Vec<Tensor>> {
        let Origin::Activation(number) = value.origin() else { return Ok(Vec::new()) };
        let mut terms = self.terms.remove(&number).unwrap_or_default();
        while terms.len() > most {
            let last_two = terms.split_off(terms.len() - 2);
            terms.push(gpu.add(&last_two[0], &last_two[1])?);
        }
        Ok(terms)
    }

    /// Adds to a value's gradient. The tensor may have any shape of the right size, and either type.
    pub fn add(&mut self, value: &Value, gradient: Tensor) -> Result<()> {
        let Some(gpu) = self.backend.gpu() else {
            return self.add_values(value, gradient.flatten_all()?.to_vec1()?);
        };
        match value.origin() {
            Origin::Constant => {}
            Origin::Parameter(index) => gpu.accumulate(&gradient, &self.gradients.on_gpu(index)?)?,
            Origin::Activation(number) => {
                let term = gpu.cast(&gradient, value.tensor().dtype())?.reshape(value.dims())?;
                self.terms.entry(number).or_default().push(term);
            }
        }
        Ok(())
    }

    /// On a GPU, the f32 gradient of a parameter, for a kernel to add to.
    pub fn parameter_gradient(&self, value: &Value) -> Result<Tensor> {
        let Origin::Parameter(index) = value.origin() else { bail!("a layer's weights must be parameters") };
        self.gradients.on_gpu(index)?.reshape(value.dims()).context("the gradients are of another network")
    }
}
