//! An LSTM layer: at each step one product and one kernel.

use candle_core::{DType, Result, Tensor};

use super::{
    Factor::{N, T},
    Gpu, Launched, OnGpu,
};
use crate::{check::Op, ops::Lstm};

impl Lstm {
    /// The rows of one step.
    fn at(&self, tensor: &Tensor, step: usize) -> Result<Tensor> {
        tensor.narrow(0, step * self.sequences, self.sequences)
    }
}

impl OnGpu<3> for Lstm {
    const OP: Op = Op::Lstm;

    fn launch(&self, gpu: &Gpu, [x, weight, bias]: [&Tensor; 3]) -> Result<(Tensor, Vec<Tensor>)> {
        let (rows, width, sequences) = (x.dim(0)?, weight.dim(1)?, self.sequences);
        // Each begins with the state before the first step.
        let states = |dtype| Tensor::zeros((sequences + rows, width), dtype, gpu.device());
        let (h, cells, weight) = (states(gpu.real)?, states(DType::F32)?, weight.to_dtype(gpu.real)?);
        let (gates, recurrent) = (gpu.reals(x.dims())?, gpu.floats(&[sequences, 4 * width])?);
        for step in 0..rows / sequences {
            gpu.multiply(N(&self.at(&h, step)?), T(&weight), &recurrent, false)?;
            let [x, last_cell, gates] = [x, &cells, &gates].map(|tensor| self.at(tensor, step));
            let [cell, h] = [&cells, &h].map(|tensor| self.at(tensor, step + 1));
            let tensors = [&x?, &recurrent, bias, &last_cell?, &gates?, &cell?, &h?];
            gpu.launch("lstm_step", [sequences, width], &tensors, &[])?;
        }
        Ok((h.narrow(0, sequences, rows)?, vec![gates, cells, h.narrow(0, 0, rows)?, weight]))
    }

    fn launch_backward(&self, gpu: &Gpu, _: [&Tensor; 3], pass: &Launched) -> Result<Vec<Tensor>> {
        let ([gates, cells, last_h, weight], (rows, width)) =
            ([0, 1, 2, 3].map(|at| &pass.saved[at]), pass.output.dims2()?);
        let zeros = || Tensor::zeros((self.sequences, width), DType::F32, gpu.device());
        let (carried, of_cell, of_x) = (zeros()?, zeros()?, gpu.reals(gates.dims())?);
        for step in (0..rows / self.sequences).rev() {
            let [gates, of_h, last_cell] = [gates, &pass.gradient, cells].map(|tensor| self.at(tensor, step));
            let (cell, of_gates) = (self.at(cells, step + 1)?, self.at(&of_x, step)?);
            let tensors = [&gates?, &of_h?, &last_cell?, &cell, &carried, &of_cell, &of_gates];
            gpu.launch("lstm_step_backward", [self.sequences, width], &tensors, &[])?;
            gpu.multiply(N(&of_gates), N(weight), &carried, false)?;
        }
        let (of_weight, sums) = (gpu.floats(weight.dims())?, gpu.partial_sums(rows, 4 * width)?);
        gpu.multiply(T(&of_x), N(last_h), &of_weight, false)?;
        gpu.launch(
            "add_bias_backward",
            [sums.dim(0)?, 4 * width],
            &[&of_x, &of_x, &of_x, &sums],
            &[rows as u32, 0],
        )?;
        Ok(vec![of_x, of_weight, gpu.sum_rows(&sums)?])
    }
}
