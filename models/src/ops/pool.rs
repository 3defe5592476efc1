use candle_core::{Result, Tensor};

use super::Runs;
use crate::{
    host::View,
    simd::add_scaled,
    tape::{Backward, Operation},
    vectorised,
};

/// The mean of each run of the rows of `x` (rows, width), as (runs, width). An empty run gives zeros.
#[derive(Clone)]
pub struct MeanPool(pub Runs);

impl Operation<1> for MeanPool {
    type Saved = ();

    fn forward(&self, [x]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, ()) {
        let width = x.width();
        let mut means = vec![0.0; self.0.count() * width];
        vectorised!(for (mean, run) in means.chunks_exact_mut(width).zip(self.0.iter()) {
            for row in x[run.start * width..run.end * width].chunks_exact(width) {
                add_scaled(mean, 1.0 / run.len() as f32, row);
            }
        });
        (means, vec![self.0.count(), width], ())
    }

    fn backward(&self, [x]: [View<'_>; 1], pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        let (mut of_x, mut gradient) = (Vec::with_capacity(x.len()), pass.gradient);
        for (gradient, run) in gradient.chunks_exact_mut(x.width()).zip(self.0.iter()) {
            gradient.iter_mut().for_each(|gradient| *gradient *= 1.0 / run.len() as f32);
            run.for_each(|_| of_x.extend_from_slice(gradient));
        }
        [of_x]
    }

    fn plain(&self, [x]: [&Tensor; 1]) -> Result<Tensor> {
        let rows = (0_u32..)
            .zip(self.0.iter())
            .flat_map(|(index, run)| vec![(index, 1.0 / run.len() as f32); run.len()]);
        let (run_of, shares): (Vec<_>, Vec<_>) = rows.unzip();
        let shared = x.broadcast_mul(&Tensor::new(shares, x.device())?.unsqueeze(1)?)?;
        Tensor::zeros((self.0.count(), x.dim(1)?), x.dtype(), x.device())?.index_add(
            &Tensor::new(run_of, x.device())?,
            &shared,
            0,
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_twins, runs};

    #[test]
    fn matches_its_twin() {
        assert_twins(super::MeanPool(runs(&[2, 1, 0, 3, 0])), [&[6, 20]]);
    }
}
