use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::{ROWS, Words};
use crate::{
    host::View,
    simd::add_scaled,
    tape::{Backward, Operation},
    vectorised,
};

/// For each group of indices, the sum of those rows of `table`, which is read as rows of `width` whatever its shape.
#[derive(Clone)]
pub struct Lookup {
    pub indices: Words,
    pub group: usize,
    pub width: usize,
    /// The bits of a factor for each index.
    pub factors: Option<Words>,
}

impl Lookup {
    pub fn new(indices: Words, group: usize, width: usize) -> Self {
        Self { indices, group, width, factors: None }
    }

    /// The start of each row that makes up sum `row`, and its factor unless that is zero.
    #[inline(always)]
    fn terms(&self, row: usize) -> impl Iterator<Item = (usize, f32)> {
        let factor = |at: usize| self.factors.as_ref().map_or(1.0, |factors| f32::from_bits(factors[at]));
        let items = row * self.group..(row + 1) * self.group;
        items.map(move |at| (self.indices[at] as usize * self.width, factor(at))).filter(|term| term.1 != 0.0)
    }
}

impl Operation<1> for Lookup {
    type Saved = ();

    fn forward(&self, [table]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, ()) {
        let (rows, width) = (self.indices.len() / self.group, self.width);
        let mut sums = vec![0.0; rows * width];
        sums.par_chunks_mut(ROWS * width).enumerate().for_each(|(task, sums)| {
            vectorised!(for (row, sum) in sums.chunks_exact_mut(width).enumerate() {
                for (start, factor) in self.terms(task * ROWS + row) {
                    add_scaled(sum, factor, &table[start..][..width]);
                }
            });
        });
        (sums, vec![rows, width], ())
    }

    /// On one thread, since any two rows may add to the same entry.
    fn backward(&self, [table]: [View<'_>; 1], pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        let (mut of_table, width) = (vec![0.0; table.len()], self.width);
        vectorised!(for (row, gradient) in pass.gradient.chunks_exact(width).enumerate() {
            for (start, factor) in self.terms(row) {
                add_scaled(&mut of_table[start..][..width], factor, gradient);
            }
        });
        [of_table]
    }

    fn plain(&self, [table]: [&Tensor; 1]) -> Result<Tensor> {
        let indices = Tensor::from_slice(&self.indices, self.indices.len(), table.device())?;
        let mut rows = table.reshape(((), self.width))?.index_select(&indices, 0)?;
        if let Some(factors) = &self.factors {
            let factors = Tensor::from_iter(factors.iter().copied().map(f32::from_bits), table.device())?;
            rows = rows.broadcast_mul(&factors.unsqueeze(1)?)?;
        }
        rows.reshape(((), self.group, self.width))?.sum(1)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_its_twin() {
        let indices =
            super::Words::new((0..900).map(|at| at * at % 23).collect(), crate::Backend::Fused).unwrap();
        crate::testing::assert_twins(super::Lookup::new(indices, 3, 18), [&[23, 18]]);
    }
}
