//! A right-hand factor that is laid out once, for many products with a few rows each. `gemm` would lay it out anew
//! for each, which takes as long as such a product.

use pulp::{Arch, Simd, WithSimd};

/// Columns in a panel.
const PANEL: usize = 32;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; PANEL]);

/// A matrix as panels of columns, each with all its rows.
pub struct Packed {
    lines: Vec<Line>,
    depth: usize,
    columns: usize,
}

impl Packed {
    /// The (depth, columns) matrix whose rows and columns lie `strides` apart in `values`.
    pub fn new(values: &[f32], [depth, columns]: [usize; 2], strides: [usize; 2]) -> Self {
        let mut lines = vec![Line([0.0; PANEL]); columns.div_ceil(PANEL) * depth];
        for (first, panel) in (0..columns).step_by(PANEL).zip(lines.chunks_exact_mut(depth)) {
            for (row, Line(line)) in panel.iter_mut().enumerate() {
                let row = &values[row * strides[0]..];
                if strides[1] == 1 && first + PANEL <= columns {
                    line.copy_from_slice(&row[first..][..PANEL]);
                } else {
                    (first..columns).zip(line).for_each(|(column, value)| *value = row[column * strides[1]]);
                }
            }
        }
        Self { lines, depth, columns }
    }

    /// `sum += left x self`, on this thread. Both are row-major.
    pub fn add_product(&self, left: &[f32], sum: &mut [f32]) {
        Arch::new().dispatch(Product { right: self, left, sum });
    }
}

struct Product<'a> {
    right: &'a Packed,
    left: &'a [f32],
    sum: &'a mut [f32],
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // The sums of eight rows fit only in 32 registers.
        if S::REGISTER_COUNT >= 32 && self.left.len() > 4 * self.right.depth {
            self.by_tiles::<S, 8>(simd);
        } else {
            self.by_tiles::<S, 4>(simd);
        }
    }
}

impl Product<'_> {
    /// A tile is so many rows of two vectors.
    #[inline(always)]
    fn by_tiles<S: Simd, const ROWS: usize>(self, simd: S) {
        let &Packed { ref lines, depth, columns } = self.right;
        let lanes = size_of::<S::f32s>() / size_of::<f32>();
        for first in (0..columns).step_by(2 * lanes) {
            let (panel, offset) = (&lines[first / PANEL * depth..][..depth], first % PANEL / lanes);
            for (left, sum) in self.left.chunks(ROWS * depth).zip(self.sum.chunks_mut(ROWS * columns)) {
                // A tile that is short of rows repeats its last.
                let mut rows = [left; ROWS];
                for (at, row) in rows.iter_mut().enumerate() {
                    *row = &left[(at * depth).min(left.len() - depth)..][..depth];
                }
                let mut tile = [[simd.splat_f32s(0.0); 2]; ROWS];
                for inner in 0..depth {
                    let right = &S::as_simd_f32s(&panel[inner].0).0[offset..][..2];
                    for (sums, row) in tile.iter_mut().zip(rows) {
                        let factor = simd.splat_f32s(row[inner]);
                        *sums = [
                            simd.mul_add_e_f32s(factor, right[0], sums[0]),
                            simd.mul_add_e_f32s(factor, right[1], sums[1]),
                        ];
                    }
                }
                for (sum, sums) in sum.chunks_exact_mut(columns).zip(tile) {
                    crate::simd::add_scaled(&mut sum[first..], 1.0, bytemuck::cast_slice(&sums));
                }
            }
        }
    }
}
