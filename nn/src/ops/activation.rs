//! Operations that treat each value alone.

use anyhow::{Result, ensure};
use candle_core::Tensor;

use crate::{OpKind, Operation, Value, gpu::forms};

/// A function of each value. The kernels number them in this order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// `x` as it is.
    Identity,
    /// `x`, or zero if it is negative.
    Relu,
    /// `x` times the normal distribution's probability below `x`.
    Gelu,
    /// The hyperbolic tangent.
    Tanh,
    /// `x` times its sigmoid.
    Swish,
}

impl Activation {
    pub(crate) fn kind(self) -> OpKind {
        match self {
            Self::Identity => OpKind::Add,
            Self::Relu => OpKind::Relu,
            Self::Gelu => OpKind::Gelu,
            Self::Tanh => OpKind::Tanh,
            Self::Swish => OpKind::Swish,
        }
    }
}

impl Operation<1> for Activation {
    fn reference(&self, [x]: [&Tensor; 1]) -> candle_core::Result<Tensor> {
        match self {
            Self::Identity => Ok(x.clone()),
            Self::Relu => x.relu(),
            Self::Gelu => x.gelu_erf(),
            Self::Tanh => x.tanh(),
            Self::Swish => x * candle_nn::ops::sigmoid(x)?,
        }
    }
}

/// The sum of two tensors of one shape.
pub(crate) struct Add;

impl Operation<2> for Add {
    fn reference(&self, [x, other]: [&Tensor; 2]) -> candle_core::Result<Tensor> {
        x + other
    }
}

impl Value {
    /// The sum with a value of the same shape.
    pub fn add(&self, other: &Self) -> Result<Self> {
        ensure!(self.dims() == other.dims(), "cannot add {:?} to {:?}", other.dims(), self.dims());
        match self.tape().kernels_for(OpKind::Add) {
            Some(gpu) => forms::add(gpu, self, None, other),
            None => self.tape().apply_cpu_form(Add, [self, other]),
        }
    }

    /// The activation of each value.
    pub fn activate(&self, activation: Activation) -> Result<Self> {
        if activation == Activation::Identity {
            return Ok(self.clone());
        }
        match self.tape().kernels_for(activation.kind()) {
            Some(gpu) => forms::activate(gpu, self, None, activation),
            None => self.tape().apply_cpu_form(activation, [self]),
        }
    }

    /// Each value, or zero if it is negative.
    pub fn relu(&self) -> Result<Self> {
        self.activate(Activation::Relu)
    }
}
