use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::{ROWS, Words};
use crate::{
    host::View,
    simd::add_scaled,
    tape::{Backward, Operation},
    vectorised,
};

/// For each group of indices, the sum of those rows of `table` (entries, width).
#[derive(Clone)]
pub struct Lookup {
    pub indices: Words,
    pub group: usize,
}

impl Operation<1> for Lookup {
    type Saved = ();

    fn forward(&self, [table]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, ()) {
        let (rows, width) = (self.indices.len() / self.group, table.width());
        let mut sums = vec![0.0; rows * width];
        sums.par_chunks_mut(ROWS * width).zip(self.indices.par_chunks(ROWS * self.group)).for_each(
            |(sums, indices)| {
                vectorised!(for (sum, indices) in
                    sums.chunks_exact_mut(width).zip(indices.chunks_exact(self.group))
                {
                    for &index in indices {
                        add_scaled(sum, 1.0, &table[index as usize * width..][..width]);
                    }
                });
            },
        );
        (sums, vec![rows, width], ())
    }

    /// On one thread, since any two rows may add to the same entry.
    fn backward(&self, [table]: [View<'_>; 1], pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        let (mut of_table, width) = (vec![0.0; table.len()], table.width());
        vectorised!(for (gradient, indices) in
            pass.gradient.chunks_exact(width).zip(self.indices.chunks_exact(self.group))
        {
            for &index in indices {
                add_scaled(&mut of_table[index as usize * width..][..width], 1.0, gradient);
            }
        });
        [of_table]
    }

    fn plain(&self, [table]: [&Tensor; 1]) -> Result<Tensor> {
        let indices = Tensor::from_slice(&self.indices, self.indices.len(), table.device())?;
        table.index_select(&indices, 0)?.reshape(((), self.group, table.dim(1)?))?.sum(1)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_its_twin() {
        let indices =
            super::Words::new((0..900).map(|at| at * at % 23).collect(), crate::Backend::Fused).unwrap();
        crate::testing::assert_twins(super::Lookup { indices, group: 3 }, [&[23, 18]]);
    }
}
