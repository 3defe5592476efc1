//! Products of matrices, by the kernels that candle uses.

use gemm::Parallelism;
use rayon::prelude::*;

/// Rows of the product in one task.
const TASK_ROWS: usize = 512;

/// A matrix over a slice. Transposing it, or taking some of its columns, copies nothing.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub(super) values: &'a [f32],
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// Values from one row to the next.
    pub(super) row_stride: usize,
    /// Values from one column to the next.
    pub(super) column_stride: usize,
}

/// What a product does with the values that are already in its place.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Overwrite,
    Accumulate,
}

impl<'a> Matrix<'a> {
    /// Row-major, with as many rows as `values` holds.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, rows: values.len() / columns, columns, row_stride: columns, column_stride: 1 }
    }

    /// The same values, with rows as columns.
    pub fn transposed(self) -> Self {
        Self {
            values: self.values,
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }

    /// Only `count` columns from `start` on.
    pub fn columns(self, start: usize, count: usize) -> Self {
        self.transposed().rows(start, count).transposed()
    }

    /// Only `count` rows from `start` on.
    fn rows(self, start: usize, count: usize) -> Self {
        let values = self.values.get(start * self.row_stride..).unwrap_or_default();
        Self { values, rows: count, ..self }
    }

    /// `self` x `right`, row-major, on every core.
    ///
    /// # Panics
    /// If `right` does not have a row for each of this matrix's columns.
    #[allow(unsafe_code)]
    pub fn times(self, right: Matrix<'_>) -> Vec<f32> {
        let length = self.rows * right.columns;
        if self.columns == 0 {
            return vec![0.0; length];
        }
        // Not zeroed first: for a weight's gradient that would be a pass over main memory for nothing.
        let mut product = Vec::<f32>::with_capacity(length);
        let tasks = product.spare_capacity_mut()[..length].par_chunks_mut(TASK_ROWS * right.columns.max(1));
        tasks.enumerate().for_each(|(task, rows)| {
            let left = self.rows(task * TASK_ROWS, rows.len() / right.columns);
            // SAFETY: `rows` is borrowed for writing, and is not read.
            unsafe { multiply(rows.as_mut_ptr().cast(), rows.len(), left, right, Mode::Overwrite) };
        });
        // SAFETY: the tasks have written every value.
        unsafe { product.set_len(length) };
        product
    }

    /// `product = self x right`, on this thread.
    pub(crate) fn write_times(self, right: Matrix<'_>, product: &mut [f32]) {
        self.multiply_into(right, product, Mode::Overwrite);
    }

    /// `sum += self x right`, on this thread.
    pub(crate) fn add_times(self, right: Matrix<'_>, sum: &mut [f32]) {
        self.multiply_into(right, sum, Mode::Accumulate);
    }

    #[allow(unsafe_code)]
    fn multiply_into(self, right: Matrix<'_>, product: &mut [f32], mode: Mode) {
        // SAFETY: `product` is borrowed for reading and writing.
        unsafe { multiply(product.as_mut_ptr(), product.len(), self, right, mode) };
    }

    /// Whether the slice holds every element that the shape and the strides reach.
    fn is_in_bounds(self) -> bool {
        if self.rows == 0 || self.columns == 0 {
            return true;
        }
        let last = (self.rows - 1) * self.row_stride + (self.columns - 1) * self.column_stride;
        last < self.values.len()
    }
}

/// Writes the product, or adds it to what is there.
///
/// # Safety
/// `length` values at `product` may be written, and are initialised if the mode is to accumulate.
#[allow(unsafe_code)]
unsafe fn multiply(product: *mut f32, length: usize, left: Matrix<'_>, right: Matrix<'_>, mode: Mode) {
    assert_eq!(left.columns, right.rows);
    assert_eq!(length, left.rows * right.columns);
    assert!(left.is_in_bounds());
    assert!(right.is_in_bounds());
    // SAFETY: the assertions keep every element that the shapes and strides reach inside its slice.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            left.rows, right.columns, left.columns,
            product, 1, right.columns as isize, mode == Mode::Accumulate,
            left.values.as_ptr(), left.column_stride as isize, left.row_stride as isize,
            right.values.as_ptr(), right.column_stride as isize, right.row_stride as isize,
            1.0, 1.0, false, false, false, Parallelism::None,
        );
    };
}
