//! What an operation is, and how its reference form runs and is differentiated.

use anyhow::Result;
use candle_core::{DType, Tensor, Var};

use crate::{
    Backend, Tape, Value,
    cpu::{self, CpuForm},
};

/// A differentiable function of `N` tensors.
///
/// ```
/// use candle_core::Tensor;
/// use chessprint_nn::{Backend, Operation, Tape};
///
/// struct Square;
///
/// impl Operation<1> for Square {
///     fn reference(&self, [x]: [&Tensor; 1]) -> candle_core::Result<Tensor> {
///         x.sqr()
///     }
/// }
///
/// let tape = Tape::forward_only(Backend::Cpu);
/// let x = tape.constant(Backend::Cpu.tensor(vec![3.0], &[1])?);
/// assert_eq!(tape.apply(&Square, [&x])?.to_vec()?, [9.0]);
/// # anyhow::Ok(())
/// ```
pub trait Operation<const N: usize>: Send + 'static {
    /// Whether its output stays in f32, whatever the type of activations.
    const IS_PRECISE: bool = false;

    /// The function in stock candle operations, on f32 tensors. candle differentiates it.
    fn reference(&self, inputs: [&Tensor; N]) -> candle_core::Result<Tensor>;
}

impl Tape {
    /// Runs an operation's reference form, on any backend.
    pub fn apply<const N: usize, O: Operation<N>>(
        &self,
        operation: &O,
        inputs: [&Value; N],
    ) -> Result<Value> {
        let backend = self.backend();
        // Each operation has a candle graph of its own, whose leaves are the inputs that have gradients.
        let mut leaves = Vec::new();
        for input in inputs {
            let tensor = input.to_tensor()?;
            leaves.push(if input.needs_gradient() {
                Var::from_tensor(&tensor)?.into_inner()
            } else {
                tensor
            });
        }
        let root = operation.reference(std::array::from_fn(|index| &leaves[index]))?;

        let mut tensor = root.detach().to_device(backend.device())?.contiguous()?;
        if let Some(gpu) = backend.gpu()
            && !O::IS_PRECISE
        {
            tensor = gpu.cast(&tensor, gpu.real())?;
        }
        let y = self.output(tensor, &inputs);
        let inputs = inputs.map(Value::clone);
        Ok(y.with_backward(move |pass, y| {
            let Some(grad_y) = pass.take(y)? else { return Ok(()) };
            let gradients = (root * grad_y.to_dtype(DType::F32)?)?.sum_all()?.backward()?;
            for (input, leaf) in inputs.iter().zip(&leaves) {
                if let Some(gradient) = gradients.get(leaf) {
                    pass.add(input, gradient.detach().contiguous()?)?;
                }
            }
            Ok(())
        }))
    }

    /// Runs an operation's CPU form if that is the backend, and otherwise its reference form.
    pub(crate) fn apply_cpu_form<const N: usize>(
        &self,
        operation: impl CpuForm<N>,
        inputs: [&Value; N],
    ) -> Result<Value> {
        match self.backend() {
            Backend::Cpu => cpu::apply(self, operation, inputs),
            Backend::Reference | Backend::Gpu(_) => self.apply(&operation, inputs),
        }
    }
}

/// Each operation that has faster forms. A GPU runs the kernels of those that have passed their check.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each is described in ops/")]
pub enum OpKind {
    Planes,
    Positions,
    InputRows,
    Lookup,
    Convolution,
    Moments,
    BatchNorm,
    Excite,
    MeanPool,
    Linear,
    LayerNorm,
    Attention,
    Add,
    Gelu,
    Tanh,
    Relu,
    Swish,
    Dropout,
    Lstm,
    CrossEntropy,
    Ge2e,
    GradientNorm,
    Update,
}

impl OpKind {
    /// Every one.
    pub const ALL: &[Self] = &[
        Self::Planes,
        Self::Positions,
        Self::InputRows,
        Self::Lookup,
        Self::Convolution,
        Self::Moments,
        Self::BatchNorm,
        Self::Excite,
        Self::MeanPool,
        Self::Linear,
        Self::LayerNorm,
        Self::Attention,
        Self::Add,
        Self::Gelu,
        Self::Tanh,
        Self::Relu,
        Self::Swish,
        Self::Dropout,
        Self::Lstm,
        Self::CrossEntropy,
        Self::Ge2e,
        Self::GradientNorm,
        Self::Update,
    ];

    /// What `doctor` calls it. Programs read these, so they stay as they are.
    pub fn label(self) -> String {
        match self {
            Self::InputRows => "Numbers".into(),
            Self::CrossEntropy => "Choice".into(),
            Self::GradientNorm => "Norm".into(),
            kind => format!("{kind:?}"),
        }
    }
}
