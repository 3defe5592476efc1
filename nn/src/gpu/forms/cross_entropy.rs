//! Cross-entropy, with a thread for each example.

use anyhow::Result;

use crate::{CrossEntropy, Value, gpu::Gpu};

pub(crate) fn cross_entropy(gpu: &'static Gpu, logits: &Value, loss: &CrossEntropy) -> Result<Value> {
    let examples = loss.classes.count();
    let logit_reals = logits.reals(gpu)?;
    let probabilities = gpu.floats(logits.dims())?;
    let shares = gpu.floats(&[examples, 4])?;
    gpu.kernel("cross_entropy")
        .reads(&logit_reals)
        .reads(loss.classes.on_gpu()?)
        .reads(loss.targets.on_gpu()?)
        .writes(&probabilities)
        .writes(&shares)
        .float(loss.weight)
        .float(loss.counted())
        .for_each_pack(examples, 1)?;

    let sums = logits.tape().output(gpu.column_sums(&shares, 4)?, &[logits]);
    let logits = logits.clone();
    let loss = loss.clone();
    Ok(sums.with_backward(move |pass, sums| {
        let Some(grad_sums) = pass.take(sums)? else { return Ok(()) };
        let grad_logits = gpu.reals(logits.dims())?;
        gpu.kernel("cross_entropy_backward")
            .reads(&probabilities)
            .reads(loss.classes.on_gpu()?)
            .reads(loss.targets.on_gpu()?)
            .reads(&grad_sums)
            .writes(&grad_logits)
            .float(loss.weight)
            .float(loss.counted())
            .for_each_pack(examples, 1)?;
        pass.add(&logits, grad_logits)
    }))
}
