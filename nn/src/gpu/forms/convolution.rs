//! Convolution by ranks.
//!
//! A board is stored as (rank, file, channel), so three neighbouring ranks are 24 x channels contiguous values.
//! With the filters spread into a banded matrix, each rank of the output is one ordinary product of those. That
//! takes 2.44 times the arithmetic of gathering each square's neighbours, and about a quarter of the traffic.

use anyhow::Result;
use candle_core::Tensor;

use crate::{
    SQUARES, Value,
    gpu::{Gpu, product::MatrixView},
};

/// Ranks on a board, and squares in a rank.
const SIDE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    /// From `x` to `y`.
    Forward,
    /// From the gradient of `y` to that of `x`.
    Backward,
}

/// Convolves `from` (boards x 64, channels) with f32 `filters` (outputs, inputs, 3, 3), giving `to_channels`.
fn convolve(
    gpu: &Gpu,
    from: &Tensor,
    filters: &Tensor,
    to_channels: usize,
    direction: Direction,
) -> Result<Tensor> {
    let (rows, from_channels) = from.dims2()?;
    let from_rank = SIDE * from_channels;
    let to_rank = SIDE * to_channels;
    let banded = gpu.reals(&[to_rank, 3 * from_rank])?;
    let call = gpu.kernel("spread_filters").reads(filters).writes(&banded).whole(filters.dim(1)?);
    call.flag(direction == Direction::Backward).for_each_pack(to_rank, 3 * from_rank)?;

    let name = match direction {
        Direction::Forward => "gemm_convolution",
        Direction::Backward => "gemm_convolution_grad_x",
    };
    let to = gpu.reals(&[rows, to_channels])?;
    for rank in 0..SIDE {
        // An edge rank has only one neighbour.
        let first = rank.saturating_sub(1);
        let depth = (SIDE.min(rank + 2) - first) * from_rank;
        let neighbours = MatrixView::new(from, SIDE * from_rank).columns(first * from_rank, depth);
        let bands = MatrixView::new(&banded, 3 * from_rank).columns((first + 1 - rank) * from_rank, depth);
        gpu.product(name, neighbours, bands.transposed())
            .write_to(MatrixView::new(&to, SIDE * to_rank).columns(rank * to_rank, to_rank))?;
    }
    Ok(to)
}

/// Finds the banded matrix's gradient for each rank, and adds it up along the bands.
fn add_filter_gradients(gpu: &Gpu, x: &Tensor, grad_y: &Tensor, grad_filters: &Tensor) -> Result<()> {
    let (outputs, inputs, ..) = grad_filters.dims4()?;
    let channels = x.dim(1)?;
    let x_rank = SIDE * channels;
    let y_rank = SIDE * outputs;
    let x = MatrixView::new(x, SQUARES * channels);
    let grad_y = MatrixView::new(grad_y, SQUARES * outputs);
    let name = "gemm_convolution_grad_weight";

    let inner_ranks = SIDE - 2;
    let inner = gpu.floats(&[inner_ranks, y_rank, 3 * x_rank])?;
    let own = grad_y.columns(y_rank, y_rank).batched(inner_ranks, y_rank);
    let neighbours = x.columns(0, 3 * x_rank).batched(inner_ranks, x_rank);
    gpu.product(name, own.transposed(), neighbours).write_to(MatrixView::of_batches(&inner)?)?;

    let edges = gpu.floats(&[2, y_rank, 2 * x_rank])?;
    let own = grad_y.columns(0, y_rank).batched(2, (SIDE - 1) * y_rank);
    let neighbours = x.columns(0, 2 * x_rank).batched(2, (SIDE - 2) * x_rank);
    gpu.product(name, own.transposed(), neighbours).write_to(MatrixView::of_batches(&edges)?)?;

    gpu.kernel("fold_filter_gradients")
        .reads(&inner)
        .reads(&edges)
        .updates(grad_filters)
        .whole(inputs)
        .for_each_pack(9 * outputs, channels)
}

pub(crate) fn convolution(gpu: &'static Gpu, x: &Value, weight: Value) -> Result<Value> {
    let x_reals = x.reals(gpu)?;
    let y = convolve(gpu, &x_reals, weight.tensor(), weight.dims()[0], Direction::Forward)?;
    let y = x.tape().output(y, &[x, &weight]);
    let x = x.clone();
    Ok(y.with_backward(move |pass, y| {
        let Some(grad_y) = pass.take(y)? else { return Ok(()) };
        if x.rows() > 0 {
            add_filter_gradients(gpu, &x_reals, &grad_y, &pass.parameter_gradient(&weight)?)?;
        }
        if !x.needs_gradient() {
            return Ok(());
        }
        pass.add(&x, convolve(gpu, &grad_y, weight.tensor(), x.width(), Direction::Backward)?)
    }))
}
