//! A right-hand factor that is laid out once, for many products with a few rows each. `gemm` would lay it out
//! anew for each, which takes as long as such a product.

use pulp::{Arch, Simd, WithSimd};

use super::{matrix::Matrix, simd::add_scaled};

/// Columns in a panel.
const PANEL: usize = 32;

/// One row of a panel, aligned to a cache line.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct PanelRow([f32; PANEL]);

/// A matrix as panels of columns, each with all its rows. The last panel is padded with zeros.
pub(crate) struct Packed {
    panels: Vec<PanelRow>,
    /// Rows of this matrix, and so columns of a left-hand factor.
    depth: usize,
    columns: usize,
}

impl Packed {
    pub fn new(matrix: Matrix<'_>) -> Self {
        let Matrix { values, rows: depth, columns, row_stride, column_stride } = matrix;
        let mut panels = vec![PanelRow([0.0; PANEL]); columns.div_ceil(PANEL) * depth];
        for (index, panel) in panels.chunks_exact_mut(depth).enumerate() {
            let first_column = index * PANEL;
            for (row, PanelRow(target)) in panel.iter_mut().enumerate() {
                let source = &values[row * row_stride..];
                if column_stride == 1 && first_column + PANEL <= columns {
                    target.copy_from_slice(&source[first_column..][..PANEL]);
                } else {
                    for (column, value) in (first_column..columns).zip(target) {
                        *value = source[column * column_stride];
                    }
                }
            }
        }
        Self { panels, depth, columns }
    }

    /// `sum += left x self`, on this thread. Both are row-major.
    pub fn add_product(&self, left: &[f32], sum: &mut [f32]) {
        Arch::new().dispatch(Product { left, right: self, sum });
    }
}

/// The arguments of [`Packed::add_product`], for `pulp` to dispatch.
struct Product<'a> {
    left: &'a [f32],
    right: &'a Packed,
    sum: &'a mut [f32],
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // The sums of eight rows fit only in 32 registers.
        if S::REGISTER_COUNT >= 32 && self.left.len() > 4 * self.right.depth {
            self.add_tiles::<S, 8>(simd);
        } else {
            self.add_tiles::<S, 4>(simd);
        }
    }
}

impl Product<'_> {
    /// Adds the product a tile at a time. A tile is `ROWS` rows of two vectors.
    #[inline(always)]
    fn add_tiles<S: Simd, const ROWS: usize>(self, simd: S) {
        let &Packed { ref panels, depth, columns } = self.right;
        let lanes = size_of::<S::f32s>() / size_of::<f32>();
        for first_column in (0..columns).step_by(2 * lanes) {
            let panel = &panels[first_column / PANEL * depth..][..depth];
            let first_vector = first_column % PANEL / lanes;
            for (left, sum) in self.left.chunks(ROWS * depth).zip(self.sum.chunks_mut(ROWS * columns)) {
                let tile = multiply_tile::<S, ROWS>(simd, left, panel, first_vector);
                for (sum, tile_row) in sum.chunks_exact_mut(columns).zip(tile) {
                    add_scaled(&mut sum[first_column..], 1.0, bytemuck::cast_slice(&tile_row));
                }
            }
        }
    }
}

/// Up to `ROWS` rows of `left`, times the two vectors of a panel's columns from `first_vector` on.
#[inline(always)]
fn multiply_tile<S: Simd, const ROWS: usize>(
    simd: S,
    left: &[f32],
    panel: &[PanelRow],
    first_vector: usize,
) -> [[S::f32s; 2]; ROWS] {
    let depth = panel.len();
    // A tile that is short of rows repeats its last.
    let mut rows = [left; ROWS];
    for (index, row) in rows.iter_mut().enumerate() {
        let start = (index * depth).min(left.len() - depth);
        *row = &left[start..][..depth];
    }
    let mut tile = [[simd.splat_f32s(0.0); 2]; ROWS];
    for inner in 0..depth {
        let (vectors, _) = S::as_simd_f32s(&panel[inner].0);
        let right = &vectors[first_vector..][..2];
        for (sums, row) in tile.iter_mut().zip(rows) {
            let factor = simd.splat_f32s(row[inner]);
            *sums = [
                simd.mul_add_e_f32s(factor, right[0], sums[0]),
                simd.mul_add_e_f32s(factor, right[1], sums[1]),
            ];
        }
    }
    tile
}
