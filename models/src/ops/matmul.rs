//! Products of matrices, by the kernels that candle uses.

use gemm::Parallelism;
use rayon::prelude::*;

/// Rows of the product in one task.
const TASK_ROWS: usize = 512;

/// A matrix over a slice.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    /// Rows and columns.
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> Matrix<'a> {
    /// Row-major, with as many rows as `values` holds.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, shape: [values.len() / columns, columns], strides: [columns, 1] }
    }

    /// Only `count` columns from `start` on.
    pub(crate) fn columns(self, start: usize, count: usize) -> Self {
        self.transposed().rows(start, count).transposed()
    }

    /// `product = self x right`, on this thread.
    pub(crate) fn write_times(self, right: Matrix<'_>, product: &mut [f32]) {
        self.multiply_into(right, product, false);
    }

    /// `sum += self x right`, on this thread.
    pub(crate) fn add_times(self, right: Matrix<'_>, sum: &mut [f32]) {
        self.multiply_into(right, sum, true);
    }

    /// The same values, with rows as columns.
    pub fn transposed(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    fn rows(self, start: usize, count: usize) -> Self {
        Self {
            values: self.values.get(start * self.strides[0]..).unwrap_or_default(),
            shape: [count, self.shape[1]],
            ..self
        }
    }

    /// `self` x `right`, row-major, on every core.
    #[allow(unsafe_code)]
    pub fn times(self, right: Matrix<'_>) -> Vec<f32> {
        let (columns, length) = (right.shape[1], self.shape[0] * right.shape[1]);
        if self.shape[1] == 0 {
            return vec![0.0; length];
        }
        // Not zeroed first: for a weight's gradient that would be a pass over main memory for nothing.
        let mut product = Vec::with_capacity(length);
        product.spare_capacity_mut()[..length]
            .par_chunks_mut(TASK_ROWS * columns.max(1))
            .enumerate()
            .for_each(|(task, rows)| {
                let left = self.rows(task * TASK_ROWS, rows.len() / columns);
                // SAFETY: `rows` is borrowed for writing, and is not read.
                unsafe { multiply(rows.as_mut_ptr().cast(), rows.len(), left, right, false) };
            });
        // SAFETY: the tasks have written every value.
        unsafe { product.set_len(length) };
        product
    }

    #[allow(unsafe_code)]
    fn multiply_into(self, right: Matrix<'_>, product: &mut [f32], adds: bool) {
        // SAFETY: `product` is borrowed for reading and writing.
        unsafe { multiply(product.as_mut_ptr(), product.len(), self, right, adds) };
    }

    fn is_in_bounds(self) -> bool {
        self.shape.contains(&0)
            || (self.shape[0] - 1) * self.strides[0] + (self.shape[1] - 1) * self.strides[1]
                < self.values.len()
    }
}

/// Writes the product, or adds it to what is there.
///
/// # Safety
/// `length` values at `product` may be written, and are initialised if `adds` is set.
#[allow(unsafe_code)]
unsafe fn multiply(product: *mut f32, length: usize, left: Matrix<'_>, right: Matrix<'_>, adds: bool) {
    let ([rows, depth], columns) = (left.shape, right.shape[1]);
    assert!(
        depth == right.shape[0] && length == rows * columns && left.is_in_bounds() && right.is_in_bounds()
    );
    let ([left_row, left_column], [right_row, right_column]) =
        (left.strides.map(|s| s as isize), right.strides.map(|s| s as isize));
    // SAFETY: the assertion keeps every element that the shapes and strides reach inside its slice.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, columns, depth,
            product, 1, columns as isize, adds,
            left.values.as_ptr(), left_column, left_row,
            right.values.as_ptr(), right_column, right_row,
            1.0, 1.0, false, false, false, Parallelism::None,
        );
    };
}
