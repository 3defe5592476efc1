//! A forward pass, and the record of it from which gradients are found.
//!
//! candle's own graph takes three tensors an operation, copies each gradient twice, and frees nothing until
//! the end. Here each operation leaves one step, which runs once and then frees what it held.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use anyhow::Result;
use candle_core::Tensor;

use crate::{Backend, Gradients, OpKind, Parameter, Value, backward::BackwardPass, gpu::Gpu, value::Origin};

type Step = Box<dyn FnOnce(&mut BackwardPass<'_>) -> Result<()> + Send>;

#[derive(Default)]
struct Record {
    steps: Vec<Step>,
    /// How many activations have been numbered.
    activations: usize,
    /// The values in them.
    activation_values: usize,
    /// For each parameter that was used, by its index, the first step that can add to its gradient.
    first_steps: HashMap<usize, usize>,
}

/// One forward pass: where it runs, and where its steps go if it is being recorded. Cheap to clone.
#[derive(Clone)]
pub struct Tape {
    backend: Backend,
    /// The weights will never change again, so what is derived from them may be kept.
    is_frozen: bool,
    /// Weak, since steps hold values and values hold their tape.
    record: Weak<Mutex<Record>>,
}

/// A forward pass that keeps what its [backward pass](Self::backward) needs.
pub struct Recording {
    tape: Tape,
    record: Arc<Mutex<Record>>,
}

impl Tape {
    /// Keeps nothing.
    pub fn forward_only(backend: Backend) -> Self {
        Self { backend, is_frozen: false, record: Weak::new() }
    }

    /// Keeps nothing, and promises that the weights will never change again.
    pub(crate) fn frozen(backend: Backend) -> Self {
        Self { is_frozen: true, ..Self::forward_only(backend) }
    }

    /// Where it runs.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    pub(crate) fn kernels_for(&self, kind: OpKind) -> Option<&'static Gpu> {
        self.backend.kernels_for(kind)
    }

    /// A tensor on this device as a value that has no gradient.
    pub fn constant(&self, tensor: Tensor) -> Value {
        Value::new(self, tensor, Origin::Constant)
    }

    /// A parameter as a value of this pass.
    pub fn parameter(&self, parameter: &Parameter) -> Value {
        let origin = self.edit_record(|record| {
            record.first_steps.entry(parameter.index()).or_insert(record.steps.len());
            Origin::Parameter(parameter.index())
        });
        Value::new(self, parameter.tensor().clone(), origin.unwrap_or(Origin::Constant))
            .with_rounded(parameter.rounded().cloned())
    }

    /// The output of an operation on `inputs`, which has a gradient if any of them has.
    pub(crate) fn output(&self, tensor: Tensor, inputs: &[&Value]) -> Value {
        if !inputs.iter().any(|input| input.needs_gradient()) {
            return self.constant(tensor);
        }
        let origin = self.edit_record(|record| {
            record.activations += 1;
            record.activation_values += tensor.elem_count();
            Origin::Activation(record.activations)
        });
        Value::new(self, tensor, origin.unwrap_or(Origin::Constant))
    }

    /// Leaves a step for the backward pass, if there is to be one.
    pub(crate) fn record(&self, step: impl FnOnce(&mut BackwardPass<'_>) -> Result<()> + Send + 'static) {
        self.edit_record(|record| record.steps.push(Box::new(step)));
    }

    /// `None` if the pass is not being recorded.
    fn edit_record<T>(&self, edit: impl FnOnce(&mut Record) -> T) -> Option<T> {
        let record = self.record.upgrade()?;
        let mut record = record.lock().unwrap_or_else(PoisonError::into_inner);
        Some(edit(&mut record))
    }
}

impl Recording {
    /// With no steps yet.
    pub fn new(backend: Backend) -> Self {
        let record = Arc::default();
        let tape = Tape { backend, is_frozen: false, record: Arc::downgrade(&record) };
        Self { tape, record }
    }

    /// What the network is given.
    pub fn tape(&self) -> &Tape {
        &self.tape
    }

    /// How many values the operations have put out so far, which is about what the backward pass keeps.
    pub fn activation_values(&self) -> usize {
        self.record.lock().unwrap_or_else(PoisonError::into_inner).activation_values
    }

    /// Adds the parameters' gradients to `gradients`, given the f32 gradient of `output`.
    pub fn backward(self, output: &Value, grad_output: &Tensor, gradients: &mut Gradients) -> Result<()> {
        let Record { steps, first_steps, .. } =
            std::mem::take(&mut *self.record.lock().unwrap_or_else(PoisonError::into_inner));
        let mut pass = BackwardPass::new(self.tape.backend, gradients);
        pass.add(output, grad_output.clone())?;
        for (index, step) in steps.into_iter().enumerate().rev() {
            step(&mut pass)?;
            let is_complete = |parameter| first_steps.get(&parameter).is_none_or(|&first| first >= index);
            pass.gradients().start_complete_buckets(is_complete)?;
        }
        Ok(())
    }
}
