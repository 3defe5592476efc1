//! Operations fused for the CPU.
//!
//! Work is cut into tasks of a fixed size, and partial sums are added in order, so that results do not
//! depend on the number of threads.

mod activation;
mod attention;
mod batch_norm;
mod convolution;
mod cross_entropy;
mod dropout;
mod excite;
pub(crate) mod ge2e;
mod inputs;
mod layer_norm;
mod linear;
mod lookup;
mod lstm;
pub(crate) mod matrix;
mod mean_pool;
mod moments;
mod packed;
mod rms_norm;
pub mod simd;
pub(crate) mod update;
mod winograd;

use anyhow::Result;

pub(crate) use self::convolution::FilterCache;
use crate::{
    Operation, Tape, Value,
    host::{self, View},
};

/// Rows in one task.
const TASK_ROWS: usize = 256;

/// An operation as loops over slices.
pub(crate) trait CpuForm<const N: usize>: Operation<N> {
    /// What the backward pass needs besides the inputs and the output.
    type Saved: Send;

    fn forward(&self, inputs: [View<'_>; N]) -> Output<Self::Saved>;

    /// Each input's gradient. That of a constant may be left empty.
    fn backward(&self, inputs: [View<'_>; N], pass: Backward<'_, Self::Saved>) -> [Vec<f32>; N];
}

/// What an operation gives going forward.
pub(crate) struct Output<Saved> {
    pub values: Vec<f32>,
    pub shape: Vec<usize>,
    pub saved: Saved,
}

/// What an operation is given to go backward.
pub(crate) struct Backward<'a, Saved> {
    /// The output.
    pub y: &'a [f32],
    /// The operation may overwrite it.
    pub grad_y: Vec<f32>,
    pub saved: Saved,
    /// False if the first input is a constant.
    pub needs_grad_x: bool,
}

/// Runs an operation's CPU form, and records its backward step.
pub(crate) fn apply<const N: usize>(
    tape: &Tape,
    operation: impl CpuForm<N>,
    inputs: [&Value; N],
) -> Result<Value> {
    let Output { values, shape, saved } =
        host::read(inputs.map(Value::tensor), |views| operation.forward(views))?;
    let y = tape.output(host::tensor(values, shape)?, &inputs);
    let inputs = inputs.map(Value::clone);
    Ok(y.with_backward(move |pass, y| {
        let Some(grad_y) = pass.take_values(y) else { return Ok(()) };
        let needs_grad_x = inputs.first().is_some_and(Value::needs_gradient);
        let gradients = host::read([y.tensor()], |[y]| {
            let backward = Backward { y: &y, grad_y, saved, needs_grad_x };
            host::read(inputs.each_ref().map(Value::tensor), |views| operation.backward(views, backward))
        })??;
        for (input, gradient) in inputs.iter().zip(gradients) {
            pass.add_values(input, gradient)?;
        }
        Ok(())
    }))
}
