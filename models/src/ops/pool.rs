use candle_core::{Result, Tensor};

use crate::{
    host::View,
    simd::add_scaled,
    tape::{Backward, Operation},
    vectorised,
};

/// The mean of the rows of `x` (rows, width) in each pool, as (pools, width). An empty pool gives zeros.
#[derive(Clone)]
pub struct MeanPool {
    /// Each row's pool.
    pub pool_of: Vec<u32>,
    pub pools: usize,
}

impl MeanPool {
    /// One pool for each run of consecutive rows.
    pub fn of_runs(lengths: impl ExactSizeIterator<Item = u32>) -> Self {
        let pools = lengths.len();
        Self {
            pool_of: (0..)
                .zip(lengths)
                .flat_map(|(pool, length)| std::iter::repeat_n(pool, length as usize))
                .collect(),
            pools,
        }
    }

    /// Each row's share in its pool.
    fn shares(&self) -> Vec<f32> {
        let mut sizes = vec![0_u32; self.pools];
        self.pool_of.iter().for_each(|&pool| sizes[pool as usize] += 1);
        self.pool_of.iter().map(|&pool| 1.0 / sizes[pool as usize] as f32).collect()
    }
}

impl Operation<1> for MeanPool {
    type Saved = Vec<f32>;

    fn forward(&self, [x]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, Vec<f32>) {
        let (width, shares) = (x.width(), self.shares());
        let mut means = vec![0.0; self.pools * width];
        vectorised!(for ((row, &pool), &share) in x.chunks_exact(width).zip(&self.pool_of).zip(&shares) {
            add_scaled(&mut means[pool as usize * width..][..width], share, row);
        });
        (means, vec![self.pools, width], shares)
    }

    fn backward(&self, [x]: [View<'_>; 1], pass: Backward<'_, Vec<f32>>) -> [Vec<f32>; 1] {
        let (mut of_x, width) = (Vec::with_capacity(x.len()), x.width());
        vectorised!(for (&pool, share) in self.pool_of.iter().zip(&pass.saved) {
            of_x.extend(
                pass.gradient[pool as usize * width..][..width].iter().map(|gradient| gradient * share),
            );
        });
        [of_x]
    }

    fn plain(&self, [x]: [&Tensor; 1]) -> Result<Tensor> {
        let rows = self.pool_of.len();
        let shares = Tensor::from_vec(self.shares(), (rows, 1), x.device())?;
        let pool_of = Tensor::from_slice(&self.pool_of, rows, x.device())?;
        Tensor::zeros((self.pools, x.dim(1)?), x.dtype(), x.device())?.index_add(
            &pool_of,
            &x.broadcast_mul(&shares)?,
            0,
        )
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_its_twin() {
        crate::testing::assert_twins(
            super::MeanPool { pool_of: vec![0, 0, 3, 1, 3, 3], pools: 5 },
            [&[6, 20]],
        );
    }
}
