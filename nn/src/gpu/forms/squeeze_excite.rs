//! Squeeze-excitation with its batch norm folded in, so that the norm's output is never stored.
//!
//! It is two steps, with the small layers that make the controls between them. Going backward, the excitation's
//! step leaves its sums for the squeeze's, which then has all that the norm's gradient needs.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use candle_core::Tensor;

use super::batch_norm::{Follower, Norm, NormInputs};
use crate::{Value, gpu::Gpu};

/// What the excitation's backward step leaves for the squeeze's.
struct Handover {
    /// The gradient before the last ReLU.
    grad_sum: Tensor,
    controls: Tensor,
    /// (boards, 2 x channels): each board's sums of that gradient times the standardised values, and of itself.
    board_parts: Tensor,
}

struct Block {
    gpu: &'static Gpu,
    norm: Norm,
    handover: OnceLock<Handover>,
}

/// `controls` goes from the means of the norm's output (boards, channels) to (boards, 2 x channels).
pub(crate) fn squeeze_excite(
    gpu: &'static Gpu,
    inputs: NormInputs,
    skip: &Value,
    controls: impl FnOnce(&Value) -> Result<Value>,
) -> Result<Value> {
    let block = Arc::new(Block { gpu, norm: Norm::new(gpu, inputs)?, handover: OnceLock::new() });
    let means = squeeze(block.clone())?;
    excite(block, controls(&means)?, skip.clone())
}

fn squeeze(block: Arc<Block>) -> Result<Value> {
    let Block { gpu, norm, .. } = &*block;
    let boards = norm.boards();
    let channels = norm.channels();
    let board_sums = norm.board_sums()?;
    let standard_means = gpu.floats(&[boards, channels])?;
    let means = gpu.reals(&[boards, channels])?;
    let call = norm.kernel_on_pivots("squeeze")?.reads(&board_sums).writes(&standard_means).writes(&means);
    call.for_each_pack(boards, channels)?;

    let means = norm.inputs.x.tape().output(means, &[&norm.inputs.x, &norm.inputs.gain]);
    Ok(means.with_backward(move |pass, means| {
        let Some(Handover { grad_sum, controls, board_parts }) = block.handover.get() else { return Ok(()) };
        let grad_means = pass.take(means)?.context("an excitation's controls must follow from its means")?;
        let call = block.gpu.kernel("squeeze_backward").reads(controls).reads(&standard_means);
        call.reads(&grad_means).updates(board_parts).for_each_pack(boards, channels)?;
        block.norm.backward(
            pass,
            grad_sum,
            board_parts,
            Follower::Excitation { controls, grad_means: &grad_means },
        )
    }))
}

fn excite(block: Arc<Block>, controls: Value, skip: Value) -> Result<Value> {
    let gpu = block.gpu;
    let boards = block.norm.boards();
    let channels = block.norm.channels();
    let control_reals = controls.reals(gpu)?;
    let skip_reals = skip.reals(gpu)?;
    let y = gpu.reals(skip.dims())?;
    let call = block.norm.kernel("excite")?.reads(&control_reals).reads(&skip_reals).writes(&y);
    call.for_each_pack(boards, channels)?;

    let y = skip.tape().output(y, &[&controls, &skip]);
    Ok(y.with_backward(move |pass, y| {
        // From the next block's skip connection and from its first convolution.
        let terms = pass.take_terms(gpu, y, 2)?;
        if terms.is_empty() {
            return Ok(());
        }
        let grad_sum = gpu.reals(skip.dims())?;
        let grad_controls = gpu.reals(controls.dims())?;
        let board_parts = gpu.floats(&[boards, 2 * channels])?;
        block
            .norm
            .kernel("excite_backward")?
            .reads(&control_reals)
            .reads(y.tensor())
            .reads(terms.first())
            .reads(terms.get(1))
            .writes(&grad_sum)
            .writes(&grad_controls)
            .writes(&board_parts)
            .for_each_pack(boards, channels)?;
        pass.add(&skip, grad_sum.clone())?;
        pass.add(&controls, grad_controls)?;
        block.handover.get_or_init(|| Handover { grad_sum, controls: control_reals, board_parts });
        Ok(())
    }))
}
