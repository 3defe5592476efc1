use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::pointwise::plain_logistic;
use crate::{
    host::View,
    simd::logistic,
    tape::{Backward, Operation},
    vectorised,
};

/// The fewest boards in one task. Boards are independent, so the cut does not show in the result.
const BOARDS: usize = 16;

/// The end of a squeeze-excitation block, as lc0 has it: `relu(sigmoid(gate) x + shift + skip)`.
///
/// `x` and `skip` are (boards x 64, channels). `controls` is (boards, 2 x channels): gates, then shifts.
#[derive(Clone)]
pub struct Excite;

#[inline(always)]
fn open(gates: &mut [f32], controls: &[f32]) {
    gates.iter_mut().zip(controls).for_each(|(gate, control)| *gate = logistic(*control));
}

impl Operation<3> for Excite {
    type Saved = ();

    fn forward(&self, [x, controls, skip]: [View<'_>; 3]) -> (Vec<f32>, Vec<usize>, ()) {
        let (channels, board) = (x.width(), 64 * x.width());
        let mut y = skip.to_vec();
        let boards =
            (y.par_chunks_mut(board), x.par_chunks(board), controls.par_chunks(2 * channels)).into_par_iter();
        boards.with_min_len(BOARDS).for_each_with(vec![0.0; channels], |gates, (y, x, controls)| {
            vectorised!({
                open(gates, controls);
                for (y, x) in y.chunks_exact_mut(channels).zip(x.chunks_exact(channels)) {
                    for (((y, x), gate), shift) in y.iter_mut().zip(x).zip(&*gates).zip(&controls[channels..])
                    {
                        let sum = gate * x + shift + *y;
                        *y = if sum < 0.0 { 0.0 } else { sum };
                    }
                }
            });
        });
        (y, x.shape.into(), ())
    }

    fn backward(&self, [x, controls, _]: [View<'_>; 3], pass: Backward<'_, ()>) -> [Vec<f32>; 3] {
        let (channels, board) = (x.width(), 64 * x.width());
        let (mut of_skip, mut of_x, mut of_controls) =
            (pass.gradient, vec![0.0; x.len()], vec![0.0; controls.len()]);
        let results = (
            of_skip.par_chunks_mut(board),
            of_x.par_chunks_mut(board),
            of_controls.par_chunks_mut(2 * channels),
        );
        let given = (x.par_chunks(board), pass.output.par_chunks(board), controls.par_chunks(2 * channels));
        let boards = results.into_par_iter().zip(given).with_min_len(BOARDS);
        boards.for_each_with(
            vec![0.0; channels],
            |gates, ((of_skip, of_x, of_controls), (x, y, controls))| {
                let (of_gates, of_shifts) = of_controls.split_at_mut(channels);
                vectorised!({
                    open(gates, controls);
                    of_skip
                        .iter_mut()
                        .zip(y)
                        .for_each(|(gradient, &y)| *gradient = if y > 0.0 { *gradient } else { 0.0 });
                    for ((gradient, of_x), x) in of_skip
                        .chunks_exact(channels)
                        .zip(of_x.chunks_exact_mut(channels))
                        .zip(x.chunks_exact(channels))
                    {
                        let square = gradient.iter().zip(of_x).zip(x).zip(&*gates);
                        for (((((gradient, of_x), x), gate), of_gate), of_shift) in
                            square.zip(&mut *of_gates).zip(&mut *of_shifts)
                        {
                            *of_x = gradient * gate;
                            *of_gate += gradient * x * gate * (1.0 - gate);
                            *of_shift += gradient;
                        }
                    }
                });
            },
        );
        [of_x, of_controls, of_skip]
    }

    fn plain(&self, [x, controls, skip]: [&Tensor; 3]) -> Result<Tensor> {
        let channels = x.dim(1)?;
        let half = |start| controls.narrow(1, start, channels)?.unsqueeze(1); // (boards, 1, channels)
        let gates = plain_logistic(&half(0)?)?;
        let excited =
            x.reshape(((), 64, channels))?.broadcast_mul(&gates)?.broadcast_add(&half(channels)?)?;
        (excited.reshape(x.shape())? + skip)?.relu()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_its_twin() {
        crate::testing::assert_twins(super::Excite, [&[40 * 64, 24], &[40, 48], &[40 * 64, 24]]);
    }
}
