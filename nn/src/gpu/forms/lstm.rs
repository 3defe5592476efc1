//! An LSTM layer: at each step one product and one kernel.

use anyhow::Result;
use candle_core::{DType, Tensor};

use super::sums::add_bias_gradient;
use crate::{
    Value,
    backward::BackwardPass,
    gpu::{Gpu, product::MatrixView},
};

/// A layer's tensors. Each has a row for every sequence at every step.
struct Unrolled {
    gpu: &'static Gpu,
    sequences: usize,
    steps: usize,
    cells: usize,
    /// The recurrent weights, in the type of activations.
    weight: Tensor,
    /// After their sigmoid or tanh.
    gates: Tensor,
    /// In f32. It begins with the zeros before the first step.
    cell_states: Tensor,
    /// It begins with the zeros before the first step.
    hidden: Tensor,
}

impl Unrolled {
    fn new(gpu: &'static Gpu, weight: &Value, rows: usize, sequences: usize) -> Result<Self> {
        let cells = weight.width();
        let layer = Self {
            gpu,
            sequences,
            steps: rows / sequences,
            cells,
            weight: weight.reals(gpu)?,
            gates: gpu.reals(&[rows, 4 * cells])?,
            cell_states: gpu.floats(&[sequences + rows, cells])?,
            hidden: gpu.reals(&[sequences + rows, cells])?,
        };
        gpu.zero(&layer.at(&layer.cell_states, 0)?)?;
        gpu.zero(&layer.at(&layer.hidden, 0)?)?;
        Ok(layer)
    }

    /// The rows of one step.
    fn at(&self, tensor: &Tensor, step: usize) -> Result<Tensor> {
        Ok(tensor.narrow(0, step * self.sequences, self.sequences)?)
    }

    fn forward(&self, x: &Tensor, bias: &Tensor) -> Result<Tensor> {
        let Self { gpu, sequences, steps, cells, .. } = *self;
        let weight = MatrixView::new(&self.weight, cells);
        let recurrent = gpu.floats(&[sequences, 4 * cells])?;
        for step in 0..steps {
            let last_hidden = self.at(&self.hidden, step)?;
            gpu.product("gemm_lstm", MatrixView::new(&last_hidden, cells), weight.transposed())
                .write_to(MatrixView::new(&recurrent, 4 * cells))?;
            gpu.kernel("lstm_step")
                .reads(&self.at(x, step)?)
                .reads(&recurrent)
                .reads(bias)
                .reads(&self.at(&self.cell_states, step)?)
                .writes(&self.at(&self.gates, step)?)
                .writes(&self.at(&self.cell_states, step + 1)?)
                .writes(&self.at(&self.hidden, step + 1)?)
                .for_each_pack(sequences, cells)?;
        }
        Ok(self.hidden.narrow(0, sequences, steps * sequences)?)
    }

    /// The gradient of the gates before their sigmoid or tanh, which is also that of `x`.
    fn backward(&self, grad_hidden: &Tensor) -> Result<Tensor> {
        let Self { gpu, sequences, steps, cells, .. } = *self;
        let carried = gpu.zeros(&[sequences, cells], DType::F32)?;
        let grad_cell = gpu.zeros(&[sequences, cells], DType::F32)?;
        let grad_gates = gpu.reals(self.gates.dims())?;
        for step in (0..steps).rev() {
            let own = self.at(&grad_gates, step)?;
            gpu.kernel("lstm_step_backward")
                .reads(&self.at(&self.gates, step)?)
                .reads(&self.at(&self.cell_states, step)?)
                .reads(&self.at(&self.cell_states, step + 1)?)
                .reads(&self.at(grad_hidden, step)?)
                .reads(&carried)
                .updates(&grad_cell)
                .writes(&own)
                .for_each_pack(sequences, cells)?;
            gpu.product(
                "gemm_lstm_grad_hidden",
                MatrixView::new(&own, 4 * cells),
                MatrixView::new(&self.weight, cells),
            )
            .write_to(MatrixView::new(&carried, cells))?;
        }
        Ok(grad_gates)
    }

    fn add_weight_gradient(
        &self,
        pass: &BackwardPass<'_>,
        weight: &Value,
        grad_gates: &Tensor,
    ) -> Result<()> {
        let last_hidden = self.hidden.narrow(0, 0, self.steps * self.sequences)?;
        let grad_gates = MatrixView::new(grad_gates, 4 * self.cells);
        self.gpu
            .product(
                "gemm_lstm_grad_weight",
                grad_gates.transposed(),
                MatrixView::new(&last_hidden, self.cells),
            )
            .add_to(MatrixView::new(&pass.parameter_gradient(weight)?, self.cells))
    }
}

pub(crate) fn lstm(
    gpu: &'static Gpu,
    x: &Value,
    weight: Value,
    bias: Value,
    sequences: usize,
) -> Result<Value> {
    let layer = Unrolled::new(gpu, &weight, x.rows(), sequences)?;
    let y = x.tape().output(layer.forward(&x.reals(gpu)?, bias.tensor())?, &[x, &weight]);
    let x = x.clone();
    Ok(y.with_backward(move |pass, y| {
        let Some(grad_y) = pass.take(y)? else { return Ok(()) };
        let grad_gates = layer.backward(&grad_y)?;
        layer.add_weight_gradient(pass, &weight, &grad_gates)?;
        add_bias_gradient(gpu, pass, Some(&bias), &grad_gates)?;
        pass.add(&x, grad_gates)
    }))
}
