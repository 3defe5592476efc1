//! The end of a squeeze-excitation block, a board at a time.

use rayon::prelude::*;

use super::{
    Backward, CpuForm, Output,
    activation::{at_least, relu_backward},
    simd::sigmoid,
};
use crate::{
    host::View,
    ops::{Excite, SQUARES},
    vectorised,
};

/// The fewest boards in one task. Boards are independent, so the cut does not show in the result.
const MIN_TASK_BOARDS: usize = 16;

impl CpuForm<3> for Excite {
    type Saved = ();

    fn forward(&self, [x, controls, skip]: [View<'_>; 3]) -> Output<()> {
        let channels = x.width();
        let board_size = SQUARES * channels;
        let mut y = skip.to_vec();
        let boards =
            (y.par_chunks_mut(board_size), x.par_chunks(board_size), controls.par_chunks(2 * channels));
        let boards = boards.into_par_iter().with_min_len(MIN_TASK_BOARDS);
        boards.for_each_with(vec![0.0; channels], |gates, (y, x, controls)| {
            let (gate_logits, shifts) = controls.split_at(channels);
            vectorised!({
                write_gates(gates, gate_logits);
                board_forward(y, x, gates, shifts);
            });
        });
        Output { values: y, shape: x.shape.into(), saved: () }
    }

    fn backward(&self, [x, controls, _]: [View<'_>; 3], pass: Backward<'_, ()>) -> [Vec<f32>; 3] {
        let channels = x.width();
        let board_size = SQUARES * channels;
        let mut grad_skip = pass.grad_y;
        let mut grad_x = vec![0.0; x.len()];
        let mut grad_controls = vec![0.0; controls.len()];
        let boards = (
            x.par_chunks(board_size),
            controls.par_chunks(2 * channels),
            pass.y.par_chunks(board_size),
            grad_x.par_chunks_mut(board_size),
            grad_controls.par_chunks_mut(2 * channels),
            grad_skip.par_chunks_mut(board_size),
        );
        let boards = boards.into_par_iter().with_min_len(MIN_TASK_BOARDS);
        boards.for_each_with(
            vec![0.0; channels],
            |gates, (x, controls, y, grad_x, grad_controls, grad_skip)| {
                vectorised!({
                    write_gates(gates, &controls[..channels]);
                    relu_backward(grad_skip, y);
                    board_backward(x, gates, grad_skip, grad_x, grad_controls);
                });
            },
        );
        [grad_x, grad_controls, grad_skip]
    }
}

#[inline(always)]
fn write_gates(gates: &mut [f32], logits: &[f32]) {
    for (gate, &logit) in gates.iter_mut().zip(logits) {
        *gate = sigmoid(logit);
    }
}

/// `y = relu(gate x + shift + y)` on one board, where `y` starts as the skip connection.
#[inline(always)]
fn board_forward(y: &mut [f32], x: &[f32], gates: &[f32], shifts: &[f32]) {
    let channels = gates.len();
    let shifts = &shifts[..channels];
    for (y, x) in y.chunks_exact_mut(channels).zip(x.chunks_exact(channels)) {
        let y = &mut y[..channels];
        let x = &x[..channels];
        for i in 0..channels {
            y[i] = at_least(gates[i] * x[i] + shifts[i] + y[i], 0.0);
        }
    }
}

/// Writes one board's `grad_x` and adds to its `grad_controls`. `grad_sum` is from before the ReLU.
#[inline(always)]
fn board_backward(x: &[f32], gates: &[f32], grad_sum: &[f32], grad_x: &mut [f32], grad_controls: &mut [f32]) {
    let channels = gates.len();
    let (grad_gate_logits, grad_shifts) = grad_controls.split_at_mut(channels);
    let grad_shifts = &mut grad_shifts[..channels];
    for square in 0..SQUARES {
        let start = square * channels;
        let x = &x[start..][..channels];
        let grad_sum = &grad_sum[start..][..channels];
        let grad_x = &mut grad_x[start..][..channels];
        for i in 0..channels {
            let gradient = grad_sum[i];
            let gate = gates[i];
            grad_x[i] = gradient * gate;
            grad_gate_logits[i] += gradient * x[i] * gate * (1.0 - gate);
            grad_shifts[i] += gradient;
        }
    }
}
