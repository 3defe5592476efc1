//! The operations that are mostly matrix products.

use candle_core::{Result, Tensor};

use super::{
    Factor::{N, T},
    Gpu, Launched, OnGpu,
};
use crate::{
    check::Op,
    ops::{Activation, Attention, Convolution, Linear},
};

impl OnGpu<3> for Linear {
    const OP: Op = Op::Linear;

    fn launch(&self, gpu: &Gpu, [x, weight, bias]: [&Tensor; 3]) -> Result<(Tensor, Vec<Tensor>)> {
        let (outputs, inputs) = weight.dims2()?;
        let rows = x.elem_count() / inputs;
        let (x, weight, y) =
            (x.reshape((rows, inputs))?, weight.to_dtype(gpu.real)?, gpu.reals(&[rows, outputs])?);
        gpu.multiply(N(&x), T(&weight), &y, false)?;
        gpu.launch("add_bias", [rows, outputs], &[&y, bias], &[(self.0 == Activation::Relu).into()])?;
        Ok((y, vec![x, weight]))
    }

    fn launch_backward(&self, gpu: &Gpu, [x, ..]: [&Tensor; 3], pass: &Launched) -> Result<Vec<Tensor>> {
        let (as_rows, weight, (rows, outputs)) = (&pass.saved[0], &pass.saved[1], pass.output.dims2()?);
        let has_relu = self.0 == Activation::Relu;
        let of_product = if has_relu { gpu.reals(&[rows, outputs])? } else { pass.gradient.clone() };
        let sums = gpu.partial_sums(rows, outputs)?;
        let tensors = [&pass.output, &pass.gradient, &of_product, &sums];
        gpu.launch("add_bias_backward", [sums.dim(0)?, outputs], &tensors, &[rows as u32, has_relu.into()])?;
        let (of_x, of_weight) = (gpu.reals(as_rows.dims())?, gpu.floats(weight.dims())?);
        gpu.multiply(N(&of_product), N(weight), &of_x, false)?;
        gpu.multiply(T(&of_product), N(as_rows), &of_weight, false)?;
        Ok(vec![of_x.reshape(x.shape())?, of_weight, gpu.sum_rows(&sums)?])
    }
}

/// From (squares, channels) to (squares, 9 x channels).
fn neighbours(gpu: &Gpu, x: &Tensor) -> Result<Tensor> {
    let (squares, channels) = x.dims2()?;
    let patches = gpu.reals(&[squares, 9 * channels])?;
    gpu.launch("neighbours", [9 * squares, channels], &[x, &patches], &[])?;
    Ok(patches)
}

/// A product with each square's neighbours. Those of the output's gradient give both gradients, so no
/// patches are kept.
impl OnGpu<2> for Convolution {
    const OP: Op = Op::Convolution;

    fn launch(&self, gpu: &Gpu, [x, weight]: [&Tensor; 2]) -> Result<(Tensor, Vec<Tensor>)> {
        let ((squares, channels), (outputs, inputs, ..)) = (x.dims2()?, weight.dims4()?);
        let (forward, backward) =
            (gpu.reals(&[outputs, 9 * channels])?, gpu.reals(&[9 * outputs, channels])?);
        let sizes = [outputs, inputs, channels].map(|size| size as u32);
        gpu.launch("arrange_filters", [forward.elem_count(), 1], &[weight, &forward, &backward], &sizes)?;
        let y = gpu.reals(&[squares, outputs])?;
        gpu.multiply(N(&neighbours(gpu, x)?), T(&forward), &y, false)?;
        Ok((y, vec![backward]))
    }

    fn launch_backward(&self, gpu: &Gpu, [x, weight]: [&Tensor; 2], pass: &Launched) -> Result<Vec<Tensor>> {
        let (patches, backward, of_x) =
            (neighbours(gpu, &pass.gradient)?, &pass.saved[0], gpu.reals(x.dims())?);
        if pass.wants_first {
            gpu.multiply(N(&patches), N(backward), &of_x, false)?;
        }
        let (of_backward, of_weight) = (gpu.floats(backward.dims())?, gpu.floats(weight.dims())?);
        gpu.multiply(T(&patches), N(x), &of_backward, false)?;
        let sizes = [weight.dim(0)?, weight.dim(1)?, x.dim(1)?].map(|size| size as u32);
        gpu.launch(
            "arrange_filters_backward",
            [weight.elem_count(), 1],
            &[&of_backward, &of_weight],
            &sizes,
        )?;
        Ok(vec![of_x, of_weight])
    }
}

/// Windows are padded to the longest, so that all heads of all windows are one batch of products.
impl OnGpu<1> for Attention {
    const OP: Op = Op::Attention;

    fn launch(&self, gpu: &Gpu, [qkv]: [&Tensor; 1]) -> Result<(Tensor, Vec<Tensor>)> {
        let [q, k, v] = self.pad(gpu, qkv)?;
        let (matrices, longest, size) = q.dims3()?;
        let (scores, weights) =
            (gpu.floats(&[matrices, longest, longest])?, gpu.reals(&[matrices, longest, longest])?);
        gpu.multiply(N(&q), T(&k), &scores, false)?;
        let scalars = [self.heads as u32, longest as u32, scale(size)];
        gpu.launch(
            "softmax",
            [matrices * longest, 1],
            &[&scores, self.windows.on_gpu()?, &weights],
            &scalars,
        )?;
        let mixed = gpu.reals(&[1, matrices, longest, size])?;
        gpu.multiply(N(&weights), N(&v), &mixed, false)?;
        let y = gpu.reals(&[qkv.dim(0)?, self.heads * size])?;
        self.regroup(gpu, &y, &mixed, false)?;
        Ok((y, vec![q, k, v, weights]))
    }

    fn launch_backward(&self, gpu: &Gpu, [qkv]: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        let ([q, k, v, weights], [of_mixed]) =
            ([0, 1, 2, 3].map(|at| &pass.saved[at]), self.pad(gpu, &pass.gradient)?);
        let (matrices, longest, size) = q.dims3()?;
        let (of_weights, of_scores) = (gpu.floats(weights.dims())?, gpu.reals(weights.dims())?);
        gpu.multiply(N(&of_mixed), T(v), &of_weights, false)?;
        let tensors = [weights, &of_weights, &of_scores];
        gpu.launch("softmax_backward", [matrices * longest, 1], &tensors, &[longest as u32, scale(size)])?;
        let (of_parts, of_qkv) = (gpu.reals(&[3, matrices, longest, size])?, gpu.reals(qkv.dims())?);
        for (part, (left, right)) in
            [(N(&of_scores), k), (T(&of_scores), q), (T(weights), &of_mixed)].into_iter().enumerate()
        {
            gpu.multiply(left, N(right), &of_parts.narrow(0, part, 1)?, false)?;
        }
        self.regroup(gpu, &of_qkv, &of_parts, false)?;
        Ok(vec![of_qkv])
    }
}

fn scale(head_size: usize) -> u32 {
    (head_size as f32).sqrt().recip().to_bits()
}

impl Attention {
    /// From (moves, parts x heads x size) to each part's (windows x heads, longest, size).
    fn pad<const PARTS: usize>(&self, gpu: &Gpu, packed: &Tensor) -> Result<[Tensor; PARTS]> {
        let (matrices, size) = (self.windows.count() * self.heads, packed.dim(1)? / PARTS / self.heads);
        let padded = gpu.reals(&[PARTS, matrices, self.windows.longest(), size])?;
        self.regroup(gpu, packed, &padded, true)?;
        let parts =
            (0..PARTS).map(|part| padded.narrow(0, part, 1)?.squeeze(0)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|part| parts[part].clone()))
    }

    fn regroup(&self, gpu: &Gpu, packed: &Tensor, padded: &Tensor, to_padded: bool) -> Result<()> {
        let (parts, matrices, longest, size) = padded.dims4()?;
        let scalars =
            [parts, self.windows.count(), self.heads, longest, to_padded.into()].map(|size| size as u32);
        gpu.launch(
            "regroup",
            [parts * matrices * longest, size],
            &[packed, padded, self.windows.on_gpu()?],
            &scalars,
        )
    }
}
