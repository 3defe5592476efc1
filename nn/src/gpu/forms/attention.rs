//! Attention, with a block of one warp for each head of each window.

use anyhow::Result;

use super::sums::add_bias_gradient;
use crate::{
    Value,
    gpu::{
        Gpu, PACK,
        launch::{KernelCall, WARP},
    },
    ops::Attention,
};

#[derive(Clone, Copy)]
struct Geometry {
    heads: usize,
    head_size: usize,
    /// The rows and columns that are set aside for each head's scores.
    pitch: usize,
    blocks: usize,
    /// The FLOPs of one product for every head of every window.
    product_flops: usize,
}

impl Geometry {
    fn new(Attention { windows, heads }: &Attention, qkv_width: usize) -> Self {
        let width = qkv_width / 3;
        Self {
            heads: *heads,
            head_size: width / heads,
            pitch: windows.longest().next_multiple_of(PACK),
            blocks: windows.count() * heads,
            product_flops: windows.iter().map(|window| 2 * window.len().pow(2) * width).sum(),
        }
    }

    fn launch(self, call: KernelCall<'_>, products: usize) -> Result<()> {
        let lanes = call.lanes(self.head_size);
        let call = call.whole(self.heads).whole(self.head_size).whole(self.pitch);
        call.flops(products * self.product_flops).launch(lanes, self.blocks, WARP)
    }
}

/// Of `qkv + bias`.
pub(crate) fn attention(
    gpu: &'static Gpu,
    qkv: &Value,
    bias: Option<Value>,
    attention: Attention,
) -> Result<Value> {
    let geometry = Geometry::new(&attention, qkv.width());
    let qkv_reals = qkv.reals(gpu)?;
    let weights = gpu.floats(&[geometry.blocks, geometry.pitch, geometry.pitch])?;
    let y = gpu.reals(&[qkv.rows(), qkv.width() / 3])?;
    let call = gpu
        .kernel("attention")
        .reads(&qkv_reals)
        .reads(bias.as_ref().map(Value::tensor))
        .reads(attention.windows.on_gpu()?)
        .writes(&weights)
        .writes(&y);
    geometry.launch(call, 2)?;

    let y = qkv.tape().output(y, &[qkv, bias.as_ref().unwrap_or(qkv)]);
    let qkv = qkv.clone();
    Ok(y.with_backward(move |pass, y| {
        let Some(grad_y) = pass.take(y)? else { return Ok(()) };
        let scratch = gpu.floats(weights.dims())?;
        let grad_qkv = gpu.reals(qkv.dims())?;
        let call = gpu
            .kernel("attention_backward")
            .reads(&qkv_reals)
            .reads(bias.as_ref().map(Value::tensor))
            .reads(attention.windows.on_gpu()?)
            .reads(&weights)
            .reads(&grad_y)
            .writes(&scratch)
            .writes(&grad_qkv);
        geometry.launch(call, 4)?;
        add_bias_gradient(gpu, pass, bias.as_ref(), &grad_qkv)?;
        pass.add(&qkv, grad_qkv)
    }))
}
