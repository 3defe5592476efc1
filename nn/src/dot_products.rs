//! Every dot product between two sets of vectors, as a search for the nearest needs them.

use anyhow::Result;
use candle_core::Tensor;

use crate::{Backend, Matrix, Operation};

/// `left rightᵀ`, in f32 on any device.
struct DotProducts;

impl Operation<2> for DotProducts {
    const IS_PRECISE: bool = true;

    fn reference(&self, [left, right]: [&Tensor; 2]) -> candle_core::Result<Tensor> {
        left.matmul(&right.t()?)
    }
}

impl Backend {
    /// (left rows, right rows), of two matrices whose rows have `width` values.
    pub fn dot_products(self, left: &[f32], right: &[f32], width: usize) -> Result<Vec<f32>> {
        if self.gpu().is_none() {
            return Ok(Matrix::new(left, width).times(Matrix::new(right, width).transposed()));
        }
        self.infer(|tape| {
            let left = tape.constant(self.tensor(left.into(), &[left.len() / width, width])?);
            let right = tape.constant(self.tensor(right.into(), &[right.len() / width, width])?);
            tape.apply(&DotProducts, [&left, &right])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{EMULATED_BF16, EMULATED_F32};

    #[test]
    fn products_keep_their_precision_on_every_backend() {
        // bf16 would round 257 to 256.
        for backend in [Backend::Cpu, *EMULATED_F32, *EMULATED_BF16] {
            let products =
                backend.dot_products(&[257.0, 1.0, 0.0, 2.0], &[1.0, 0.0, 0.0, 1.0, 1.0, 1.0], 2).unwrap();
            assert_eq!(products, [257.0, 1.0, 258.0, 0.0, 2.0, 2.0]);
        }
    }
}
