//! A network's inputs, made from a few uploaded words.

use anyhow::Result;
use candle_core::Tensor;

use crate::{BitPlanes, InputRows, PositionalEncoding, SQUARES, gpu::Gpu};

pub(crate) fn expand_planes(gpu: &Gpu, planes: &BitPlanes) -> Result<Tensor> {
    let rows = SQUARES * planes.boards();
    let boards = gpu.reals(&[rows, planes.channels])?;
    let call = gpu.kernel("expand_planes").reads(planes.words.on_gpu()?).writes(&boards);
    call.whole(planes.per_board).for_each_pack(rows, planes.channels)?;
    Ok(boards)
}

pub(crate) fn positional_encoding(gpu: &Gpu, encoding: &PositionalEncoding) -> Result<Tensor> {
    let rows = encoding.positions.len();
    let waves = gpu.reals(&[rows, encoding.width])?;
    let call = gpu.kernel("positional_encoding").reads(encoding.positions.on_gpu()?).writes(&waves);
    call.for_each_pack(rows, encoding.width)?;
    Ok(waves)
}

pub(crate) fn input_rows(gpu: &Gpu, input: &InputRows) -> Result<Tensor> {
    let values = gpu.reals(&[input.rows(), input.width])?;
    gpu.kernel("to_reals")
        .reads(input.bits.on_gpu()?)
        .writes(&values)
        .for_each_pack(1, values.elem_count())?;
    Ok(values)
}
