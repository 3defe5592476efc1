//! Sums down columns, each in a fixed order.

use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};

use crate::{
    Segments, Value,
    backward::BackwardPass,
    gpu::{Gpu, PACK, launch::BLOCK},
};

/// Rows that one thread adds up in the first round of a long sum...
const FAN_IN: usize = 32;
/// ...unless that would leave more than this many for the second.
const MAX_PARTIAL_ROWS: usize = 8192;
/// Columns that one block takes in the second round.
const STRIP: usize = 32;
/// Blocks that share a sum of squares: a few for each multiprocessor.
const SQUARE_SUM_BLOCKS: usize = 1024;

/// What the first round of a sum leaves of so many rows.
pub(super) fn partial_rows(rows: usize) -> usize {
    rows.div_ceil(FAN_IN).min(MAX_PARTIAL_ROWS)
}

impl Gpu {
    /// Reads f32 `x` as rows of up to three parts, and adds each part's column sums to its target.
    pub(super) fn add_column_sums(&self, x: &Tensor, targets: &[&Tensor]) -> Result<()> {
        self.add_column_sums_of_parts(x, targets.len(), targets)
    }

    /// The same where only the first of the `parts` have targets.
    pub(super) fn add_column_sums_of_parts(
        &self,
        x: &Tensor,
        parts: usize,
        targets: &[&Tensor],
    ) -> Result<()> {
        let part_width = targets[0].elem_count();
        let width = parts * part_width;
        ensure!(x.elem_count().is_multiple_of(width), "{:?} is not rows of {width}", x.dims());
        let mut call = self.kernel("add_column_sums").reads(x);
        for part in 0..3 {
            call = call.updates(targets.get(part).copied());
        }
        let lanes = call.lanes(width);
        call.whole(x.elem_count() / width).whole(parts).whole(part_width).launch(
            lanes,
            width.div_ceil(STRIP),
            BLOCK,
        )
    }

    /// From f32 (rows, width) to (width).
    pub(super) fn column_sums(&self, x: &Tensor, width: usize) -> Result<Tensor> {
        let sums = self.zeros(&[width], DType::F32)?;
        self.add_column_sums(x, &[&sums])?;
        Ok(sums)
    }

    /// From f32 (rows, width) to (segments, width).
    pub(super) fn segment_sums(&self, x: &Tensor, segments: &Segments) -> Result<Tensor> {
        let width = x.dim(1)?;
        let sums = self.floats(&[segments.count(), width])?;
        let call = self.kernel("segment_sums").reads(x).reads(segments.on_gpu()?).writes(&sums);
        let lanes = call.lanes(width);
        call.whole(width).launch(lanes, segments.count() * width.div_ceil(STRIP), BLOCK)?;
        Ok(sums)
    }
}

/// If there is a bias, adds the column sums of `grad_y` (rows, width) to its gradient.
pub(super) fn add_bias_gradient(
    gpu: &Gpu,
    pass: &BackwardPass<'_>,
    bias: Option<&Value>,
    grad_y: &Tensor,
) -> Result<()> {
    let Some(bias) = bias else { return Ok(()) };
    let (rows, width) = grad_y.dims2()?;
    let partial_sums = gpu.floats(&[partial_rows(rows), width])?;
    let call = gpu.kernel("partial_column_sums").reads(grad_y).writes(&partial_sums);
    call.whole(rows).for_each_pack(partial_rows(rows), width)?;
    gpu.add_column_sums(&partial_sums, &[&pass.parameter_gradient(bias)?])
}

/// Of f32 values, as a tensor of one.
pub(crate) fn sum_of_squares(gpu: &Gpu, x: &Tensor) -> Result<Tensor> {
    let count = x.elem_count();
    let blocks = count.div_ceil(BLOCK * PACK).min(SQUARE_SUM_BLOCKS);
    let partial_sums = gpu.floats(&[blocks])?;
    let call = gpu.kernel("partial_square_sums").reads(x).writes(&partial_sums);
    let lanes = call.lanes(count);
    call.whole(count).launch(lanes, blocks, BLOCK)?;
    gpu.column_sums(&partial_sums, 1)
}

pub(crate) fn mean_pool(gpu: &'static Gpu, x: &Value, segments: &Segments) -> Result<Value> {
    let width = x.width();
    let means = gpu.reals(&[segments.count(), width])?;
    let x_reals = x.reals(gpu)?;
    let call = gpu.kernel("mean_pool").reads(&x_reals).reads(segments.on_gpu()?).writes(&means);
    call.for_each_pack(segments.count(), width)?;

    let means = x.tape().output(means, &[x]);
    let x = x.clone();
    let segments = segments.clone();
    Ok(means.with_backward(move |pass, means| {
        let Some(grad_means) = pass.take(means)? else { return Ok(()) };
        let grad_x = gpu.reals(x.dims())?;
        let call =
            gpu.kernel("mean_pool_backward").reads(&grad_means).reads(segments.on_gpu()?).writes(&grad_x);
        call.for_each_pack(segments.count(), width)?;
        pass.add(&x, grad_x)
    }))
}
