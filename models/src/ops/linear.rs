use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::{ROWS, matmul::Matrix};
use crate::{
    host::View,
    simd::{add_scaled, total},
    tape::{Backward, Operation},
    vectorised,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    None,
    Relu,
}

/// `activation(x weightᵀ + bias)`, of `x` (rows, inputs), `weight` (outputs, inputs) and `bias` (outputs).
#[derive(Clone)]
pub struct Linear(pub Activation);

impl Operation<3> for Linear {
    type Saved = ();

    fn forward(&self, [x, weight, bias]: [View<'_>; 3]) -> (Vec<f32>, Vec<usize>, ()) {
        let mut y = Matrix::new(&x, weight.width()).times(Matrix::new(&weight, weight.width()).transposed());
        let floor = if self.0 == Activation::Relu { 0.0 } else { f32::NEG_INFINITY };
        y.par_chunks_mut(ROWS * bias.len()).for_each(|rows| {
            vectorised!(for row in rows.chunks_exact_mut(bias.len()) {
                for (y, bias) in row.iter_mut().zip(bias.values) {
                    // Not `max`, which would hide a NaN.
                    *y = if *y + bias < floor { floor } else { *y + bias };
                }
            });
        });
        let shape = vec![y.len() / bias.len(), bias.len()];
        (y, shape, ())
    }

    fn backward(&self, [x, weight, bias]: [View<'_>; 3], pass: Backward<'_, ()>) -> [Vec<f32>; 3] {
        let (mut gradient, outputs) = (pass.gradient, bias.len());
        let tasks = gradient.par_chunks_mut(ROWS * outputs).zip(pass.output.par_chunks(ROWS * outputs));
        let bias_sums = tasks.map(|(gradient, y)| {
            let mut sums = vec![0.0; outputs];
            vectorised!({
                if self.0 == Activation::Relu {
                    gradient
                        .iter_mut()
                        .zip(y)
                        .for_each(|(gradient, &y)| *gradient = if y > 0.0 { *gradient } else { 0.0 });
                }
                for row in gradient.chunks_exact(outputs) {
                    add_scaled(&mut sums, 1.0, row);
                }
            });
            sums
        });
        let of_bias = total(bias_sums.collect(), outputs);
        let gradient = Matrix::new(&gradient, outputs);
        let (of_x, of_weight) = rayon::join(
            || gradient.times(Matrix::new(&weight, weight.width())),
            || gradient.transposed().times(Matrix::new(&x, weight.width())),
        );
        [of_x, of_weight, of_bias]
    }

    fn plain(&self, [x, weight, bias]: [&Tensor; 3]) -> Result<Tensor> {
        let y = x.reshape(((), weight.dim(1)?))?.matmul(&weight.t()?)?.broadcast_add(bias)?;
        match self.0 {
            Activation::None => Ok(y),
            Activation::Relu => y.relu(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_twins;

    #[test]
    fn matches_its_twin() {
        for activation in [Activation::None, Activation::Relu] {
            assert_twins(Linear(activation), [&[700, 19], &[21, 19], &[21]]);
        }
    }
}
