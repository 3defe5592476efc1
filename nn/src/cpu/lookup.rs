use rayon::prelude::*;

use super::{Backward, CpuForm, Output, TASK_ROWS, simd::add_scaled};
use crate::{host::View, ops::Lookup, vectorised};

impl CpuForm<1> for Lookup {
    type Saved = ();

    fn forward(&self, [table]: [View<'_>; 1]) -> Output<()> {
        let width = self.width;
        let mut y = vec![0.0; self.rows() * width];
        y.par_chunks_mut(TASK_ROWS * width).enumerate().for_each(|(task, rows)| {
            vectorised!(for (row, sum) in rows.chunks_exact_mut(width).enumerate() {
                gather(self, task * TASK_ROWS + row, table.values, sum);
            });
        });
        Output { values: y, shape: vec![self.rows(), width], saved: () }
    }

    /// On one thread, since any two rows may add to the same entry.
    fn backward(&self, [table]: [View<'_>; 1], pass: Backward<'_, ()>) -> [Vec<f32>; 1] {
        let mut grad_table = vec![0.0; table.len()];
        vectorised!(for (row, grad_sum) in pass.grad_y.chunks_exact(self.width).enumerate() {
            scatter(self, row, grad_sum, &mut grad_table);
        });
        [grad_table]
    }
}

/// Adds to `sum` the rows of the table that make up the output's `row`.
#[inline(always)]
fn gather(lookup: &Lookup, row: usize, table: &[f32], sum: &mut [f32]) {
    let width = lookup.width;
    for term in row * lookup.per_row..(row + 1) * lookup.per_row {
        let factor = lookup.factor(term);
        if factor != 0.0 {
            let start = lookup.indices[term] as usize * width;
            add_scaled(sum, factor, &table[start..][..width]);
        }
    }
}

/// Adds the gradient of the output's `row` to those of the table's rows that made it up.
#[inline(always)]
fn scatter(lookup: &Lookup, row: usize, grad_sum: &[f32], grad_table: &mut [f32]) {
    let width = lookup.width;
    for term in row * lookup.per_row..(row + 1) * lookup.per_row {
        let factor = lookup.factor(term);
        if factor != 0.0 {
            let start = lookup.indices[term] as usize * width;
            add_scaled(&mut grad_table[start..][..width], factor, grad_sum);
        }
    }
}
