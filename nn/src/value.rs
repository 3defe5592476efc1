use anyhow::Result;
use candle_core::{DType, Tensor};

use crate::{Tape, backward::BackwardPass, gpu::Gpu};

/// A tensor that a network computes with. Its operations are its methods, and each is noted on its [`Tape`],
/// so no gradient is lost unseen. Cheap to clone.
#[derive(Clone)]
pub struct Value {
    tape: Tape,
    tensor: Tensor,
    /// For a parameter, a copy in the type of activations, if one is kept.
    rounded: Option<Tensor>,
    origin: Origin,
}

/// Where a value's gradient goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// Nowhere.
    Constant,
    /// To the parameter with this index.
    Parameter(usize),
    /// To the step that made the activation with this number.
    Activation(usize),
}

impl Value {
    pub(crate) fn new(tape: &Tape, tensor: Tensor, origin: Origin) -> Self {
        Self { tape: tape.clone(), tensor, rounded: None, origin }
    }

    pub(crate) fn with_rounded(self, rounded: Option<Tensor>) -> Self {
        Self { rounded, ..self }
    }

    /// Records the step that passes this value's gradient on to what it was made from, unless it is a constant.
    pub(crate) fn with_backward(
        self,
        step: impl FnOnce(&mut BackwardPass<'_>, &Self) -> Result<()> + Send + 'static,
    ) -> Self {
        if self.needs_gradient() {
            let output = self.clone();
            self.tape.record(move |pass| step(pass, &output));
        }
        self
    }

    /// The forward pass that it is part of.
    pub fn tape(&self) -> &Tape {
        &self.tape
    }

    /// The size of each dimension.
    pub fn dims(&self) -> &[usize] {
        self.tensor.dims()
    }

    /// The size of the last dimension.
    pub fn width(&self) -> usize {
        self.dims().last().copied().unwrap_or(1)
    }

    /// The product of the other dimensions.
    pub fn rows(&self) -> usize {
        self.dims().iter().rev().skip(1).product()
    }

    /// The same as a constant, through which no gradient flows.
    pub fn detach(&self) -> Self {
        Self { origin: Origin::Constant, ..self.clone() }
    }

    /// The values in f32, still on the device.
    pub fn to_tensor(&self) -> Result<Tensor> {
        match self.tape.backend().gpu() {
            Some(gpu) => gpu.cast(&self.tensor, DType::F32),
            None => Ok(self.tensor.clone()),
        }
    }

    /// The values, on the host.
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        self.tape.backend().read(&self.to_tensor()?)
    }

    /// As it is stored: in f32 for a parameter or a loss, and otherwise in the type of activations.
    pub(crate) fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// In the type of activations.
    pub(crate) fn reals(&self, gpu: &Gpu) -> Result<Tensor> {
        gpu.cast(self.rounded.as_ref().unwrap_or(&self.tensor), gpu.real())
    }

    pub(crate) fn origin(&self) -> Origin {
        self.origin
    }

    pub(crate) fn needs_gradient(&self) -> bool {
        self.origin != Origin::Constant
    }
}
