//! Layer norm and batch norm.

use candle_core::{Result, Tensor};

use super::{Gpu, Launched, OnGpu, halves};
use crate::{
    check::Op,
    ops::{BatchNorm, LayerNorm, Moments, Runs},
};

/// Two means along each row of `x`, as (rows, 2), from a kernel that takes their sums in strands.
fn row_means(gpu: &Gpu, kernel: &'static str, x: &Tensor, others: &[&Tensor]) -> Result<Tensor> {
    let (rows, width) = x.dims2()?;
    // A thread takes eight strands if their number allows, which only such a width does.
    let strands = if width.is_multiple_of(8) { 64 } else { 31 };
    let (sums, means) = (gpu.floats(&[rows, 2, strands])?, gpu.floats(&[rows, 2])?);
    gpu.launch(kernel, [rows, strands], &[&[x], others, &[&sums]].concat(), &[width as u32])?;
    gpu.launch(
        "sum_across",
        [2 * rows, 1],
        &[&sums, &means],
        &[strands as u32, (width as f32).recip().to_bits()],
    )?;
    Ok(means)
}

impl OnGpu<3> for LayerNorm {
    const OP: Op = Op::LayerNorm;

    fn launch(&self, gpu: &Gpu, [x, gain, bias]: [&Tensor; 3]) -> Result<(Tensor, Vec<Tensor>)> {
        let (moments, y) = (row_means(gpu, "row_moments", x, &[])?, gpu.reals(x.dims())?);
        gpu.launch("layer_norm", x.dims2()?.into(), &[x, &moments, gain, bias, &y], &[])?;
        Ok((y, vec![moments]))
    }

    fn launch_backward(&self, gpu: &Gpu, [x, gain, _]: [&Tensor; 3], pass: &Launched) -> Result<Vec<Tensor>> {
        let ((rows, width), moments) = (x.dims2()?, &pass.saved[0]);
        let projections = row_means(gpu, "row_projections", x, &[&pass.gradient, moments, gain])?;
        let (of_x, sums) = (gpu.reals(x.dims())?, gpu.partial_sums(rows, 2 * width)?);
        let tensors = [x, &pass.gradient, moments, &projections, gain, &of_x, &sums];
        gpu.launch("layer_norm_backward", [sums.dim(0)?, width], &tensors, &[rows as u32])?;
        let [of_gain, of_bias] = halves(&gpu.sum_rows(&sums)?)?;
        Ok(vec![of_x, of_gain, of_bias])
    }
}

/// Two sums for each channel of each group, as (groups, 2 x channels), from a kernel that takes each board's.
fn group_sums(
    gpu: &Gpu,
    kernel: &'static str,
    groups: &Runs,
    tensors: &[&Tensor],
    flags: &[u32],
) -> Result<Tensor> {
    let (boards, channels) = (tensors[0].dim(0)? / 64, tensors[0].dim(1)?);
    let (of_boards, sums) =
        (gpu.floats(&[boards, 2 * channels])?, gpu.floats(&[groups.count(), 2 * channels])?);
    gpu.launch(
        kernel,
        [boards, channels],
        &[tensors, &[&of_boards]].concat(),
        &[&[groups.count() as u32], flags].concat(),
    )?;
    gpu.launch("sum_runs", sums.dims2()?.into(), &[&of_boards, groups.on_gpu()?, &sums], &[])?;
    Ok(sums)
}

impl OnGpu<3> for Moments {
    const OP: Op = Op::Moments;
    const IS_PRECISE: bool = true;

    fn launch(&self, gpu: &Gpu, [x, mean, variance]: [&Tensor; 3]) -> Result<(Tensor, Vec<Tensor>)> {
        let (starts, groups, channels) = (self.groups.on_gpu()?, self.groups.count(), x.dim(1)?);
        let sums = group_sums(gpu, "board_moments", &self.groups, &[x, starts], &[])?;
        let moments = gpu.floats(&[groups + 1, 2, channels])?;
        gpu.launch(
            "group_moments",
            [1, channels],
            &[x, starts, &sums, mean, variance, &moments],
            &[groups as u32],
        )?;
        Ok((moments, Vec::new()))
    }
}

impl OnGpu<4> for BatchNorm {
    const OP: Op = Op::BatchNorm;

    fn launch(&self, gpu: &Gpu, [x, gain, bias, moments]: [&Tensor; 4]) -> Result<(Tensor, Vec<Tensor>)> {
        let (y, scalars) = (gpu.reals(x.dims())?, [self.groups.count() as u32, self.relu.into()]);
        gpu.launch(
            "batch_norm",
            x.dims2()?.into(),
            &[x, self.groups.on_gpu()?, gain, bias, moments, &y],
            &scalars,
        )?;
        Ok((y, Vec::new()))
    }

    fn launch_backward(
        &self,
        gpu: &Gpu,
        [x, gain, _, moments]: [&Tensor; 4],
        pass: &Launched,
    ) -> Result<Vec<Tensor>> {
        let (Launched { output, gradient, .. }, starts) = (pass, self.groups.on_gpu()?);
        let tensors = [x, output, gradient, starts, moments];
        let sums = group_sums(gpu, "board_projections", &self.groups, &tensors, &[self.relu.into()])?;
        let of_x = gpu.reals(x.dims())?;
        let tensors = [x, output, gradient, starts, gain, moments, &sums, &of_x];
        let scalars = [self.groups.count() as u32, self.relu.into(), self.own_moments.into()];
        gpu.launch("batch_norm_backward", x.dims2()?.into(), &tensors, &scalars)?;
        let [of_gain, of_bias] = halves(&gpu.sum_rows(&sums)?)?;
        Ok(vec![of_x, of_gain, of_bias])
    }
}
