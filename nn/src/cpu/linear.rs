use rayon::prelude::*;

use super::{
    Backward, CpuForm, Output, TASK_ROWS,
    activation::{at_least, output_floor, relu_backward},
    matrix::Matrix,
    simd::{sum_rows, sum_tasks},
};
use crate::{host::View, ops::Linear, vectorised};

impl CpuForm<3> for Linear {
    type Saved = ();

    fn forward(&self, [x, weight, bias]: [View<'_>; 3]) -> Output<()> {
        let inputs = weight.width();
        let outputs = bias.len();
        let floor = output_floor(self.has_relu);
        let mut y = Matrix::new(&x, inputs).times(Matrix::new(&weight, inputs).transposed());
        y.par_chunks_mut(TASK_ROWS * outputs)
            .for_each(|rows| vectorised!(add_bias(rows, bias.values, floor)));
        let shape = vec![y.len() / outputs, outputs];
        Output { values: y, shape, saved: () }
    }

    fn backward(&self, [x, weight, bias]: [View<'_>; 3], pass: Backward<'_, ()>) -> [Vec<f32>; 3] {
        let inputs = weight.width();
        let outputs = bias.len();
        let mut gradient = pass.grad_y;
        let tasks = gradient.par_chunks_mut(TASK_ROWS * outputs).zip(pass.y.par_chunks(TASK_ROWS * outputs));
        let partial_sums = tasks.map(|(gradient, y)| {
            vectorised!({
                if self.has_relu {
                    relu_backward(gradient, y);
                }
                sum_rows(gradient, outputs)
            })
        });
        let grad_bias = sum_tasks(partial_sums.collect(), outputs);

        let gradient = Matrix::new(&gradient, outputs);
        let (grad_x, grad_weight) = rayon::join(
            || gradient.times(Matrix::new(&weight, inputs)),
            || gradient.transposed().times(Matrix::new(&x, inputs)),
        );
        [grad_x, grad_weight, grad_bias]
    }
}

/// Adds the bias to each row, and raises what is then below `floor` to it.
#[inline(always)]
fn add_bias(rows: &mut [f32], bias: &[f32], floor: f32) {
    for row in rows.chunks_exact_mut(bias.len()) {
        for (y, bias) in row.iter_mut().zip(bias) {
            *y = at_least(*y + bias, floor);
        }
    }
}
