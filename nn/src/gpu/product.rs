//! Matrix products of parts of tensors, by cuBLAS.

use anyhow::{Result, ensure};
use candle_core::Tensor;

use super::{
    Gpu,
    driver::{Gemm, Operand},
    profile::Cost,
};

/// A row-major matrix within a tensor, or a batch of them.
#[derive(Clone, Copy)]
pub(super) struct MatrixView<'a> {
    tensor: &'a Tensor,
    /// Of the first value.
    offset: usize,
    /// As stored.
    rows: usize,
    /// As stored.
    columns: usize,
    row_stride: usize,
    is_transposed: bool,
    batches: usize,
    batch_stride: usize,
}

impl<'a> MatrixView<'a> {
    /// The whole tensor, read as rows of `columns` whatever its shape.
    pub fn new(tensor: &'a Tensor, columns: usize) -> Self {
        let rows = tensor.elem_count() / columns;
        Self {
            tensor,
            offset: 0,
            rows,
            columns,
            row_stride: columns,
            is_transposed: false,
            batches: 1,
            batch_stride: 0,
        }
    }

    /// A tensor of (batches, rows, columns).
    pub fn of_batches(tensor: &'a Tensor) -> Result<Self> {
        let (batches, rows, columns) = tensor.dims3()?;
        Ok(Self { rows, ..Self::new(tensor, columns) }.batched(batches, rows * columns))
    }

    /// Only `count` of the stored columns, from `start` on.
    pub fn columns(self, start: usize, count: usize) -> Self {
        Self { offset: self.offset + start, columns: count, ..self }
    }

    /// So many such matrices, each `stride` values after the last.
    pub fn batched(self, batches: usize, stride: usize) -> Self {
        Self { batches, batch_stride: stride, ..self }
    }

    pub fn transposed(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// Rows and columns, as it is used.
    fn shape(self) -> (usize, usize) {
        if self.is_transposed { (self.columns, self.rows) } else { (self.rows, self.columns) }
    }

    fn bytes(self) -> usize {
        self.batches * self.rows * self.columns * self.tensor.dtype().size_in_bytes()
    }

    /// Its transpose, which is what the same values are to a column-major library. It must not be empty.
    fn operand(self, gpu: &Gpu) -> Result<Operand> {
        let last_row =
            self.offset + (self.batches - 1) * self.batch_stride + (self.rows - 1) * self.row_stride;
        ensure!(last_row + self.columns <= self.tensor.elem_count(), "a matrix reaches past its tensor");
        let dtype = self.tensor.dtype();
        Ok(Operand {
            address: gpu.address(self.tensor)? + (self.offset * dtype.size_in_bytes()) as u64,
            dtype,
            is_transposed: self.is_transposed,
            leading: self.row_stride,
            stride: self.batch_stride,
        })
    }
}

/// `left x right`, which has yet to be given a place.
#[must_use]
pub(super) struct Product<'a> {
    gpu: &'a Gpu,
    /// In a profile.
    name: &'static str,
    left: MatrixView<'a>,
    right: MatrixView<'a>,
}

impl Gpu {
    pub(super) fn product<'a>(
        &'a self,
        name: &'static str,
        left: MatrixView<'a>,
        right: MatrixView<'a>,
    ) -> Product<'a> {
        Product { gpu: self, name, left, right }
    }
}

impl Product<'_> {
    pub fn write_to(self, target: MatrixView<'_>) -> Result<()> {
        self.queue(target, false)
    }

    pub fn add_to(self, target: MatrixView<'_>) -> Result<()> {
        self.queue(target, true)
    }

    #[allow(unsafe_code)]
    fn queue(self, target: MatrixView<'_>, accumulates: bool) -> Result<()> {
        let Self { gpu, name, left, right } = self;
        let (rows, depth) = left.shape();
        let columns = right.shape().1;
        let batches = target.batches;
        ensure!(
            right.shape().0 == depth && target.shape() == (rows, columns) && !target.is_transposed,
            "{name}: {:?} times {:?} does not give {:?}",
            left.shape(),
            right.shape(),
            target.shape()
        );
        ensure!(left.batches == batches && right.batches == batches, "{name}: the batches differ");
        if batches * rows * columns == 0 || (depth == 0 && accumulates) {
            return Ok(());
        }
        ensure!(depth > 0, "{name}: the factors are empty");

        // Row-major is the transpose of column-major, and (left right)ᵀ = rightᵀ leftᵀ.
        let gemm = Gemm {
            m: columns,
            n: rows,
            k: depth,
            batches,
            a: right.operand(gpu)?,
            b: left.operand(gpu)?,
            c: target.operand(gpu)?,
            accumulates,
        };
        let cost = Cost {
            kernel: name,
            bytes: left.bytes() + right.bytes() + target.bytes() * (1 + usize::from(accumulates)),
            flops: 2 * batches * rows * columns * depth,
        };
        // SAFETY: each matrix lies within its tensor, and the shapes agree.
        gpu.submit(cost, || unsafe { gpu.driver.multiply(&gemm) })
    }
}
