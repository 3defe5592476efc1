use candle_core::{Result, Tensor};

use super::{matmul::Matrix, packed::Packed, pointwise::plain_logistic};
use crate::{
    host::View,
    simd::{add_scaled, logistic, tanh},
    tape::{Backward, Operation},
    vectorised,
};

/// A gradient that has faded below this is dropped, before it becomes a slow subnormal number.
const FADED: f32 = 1e-20;

/// An LSTM layer over whole sequences, from a state of zeros, with PyTorch's order of gates.
///
/// `x` (steps x sequences, 4 x cells) is the inputs' share of the gates, `weight` (4 x cells, cells) is the recurrent
/// one, and `bias` is (4 x cells). The output is (steps x sequences, cells).
#[derive(Clone)]
pub struct Lstm {
    pub sequences: usize,
}

/// The input, forget, candidate and output gates of one sequence at one step.
#[inline(always)]
fn quarters(gates: &mut [f32]) -> [&mut [f32]; 4] {
    let mut parts = gates.chunks_exact_mut(gates.len() / 4);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// Opens the gates in place, and writes the new cell and output.
#[inline(always)]
fn advance(gates: &mut [f32], last_cell: &[f32], cell: &mut [f32], h: &mut [f32]) {
    let [input, forget, candidate, output] = quarters(gates);
    for gate in [&mut *input, &mut *forget, &mut *output] {
        gate.iter_mut().for_each(|value| *value = logistic(*value));
    }
    candidate.iter_mut().for_each(|value| *value = tanh(*value));
    for at in 0..input.len() {
        cell[at] = forget[at] * last_cell[at] + input[at] * candidate[at];
        h[at] = output[at] * tanh(cell[at]);
    }
}

/// Turns the open gates into their gradients, and the cell's gradient into the last cell's.
#[inline(always)]
fn retreat(gates: &mut [f32], [last_cell, cell]: [&[f32]; 2], of_h: &[f32], of_cell: &mut [f32]) {
    let [inputs, forgets, candidates, outputs] = quarters(gates);
    let kept = |value: f32| if value.abs() < FADED { 0.0 } else { value };
    for at in 0..inputs.len() {
        let (input, forget, candidate, output) = (inputs[at], forgets[at], candidates[at], outputs[at]);
        let shown = tanh(cell[at]);
        let total = of_cell[at] + of_h[at] * output * (1.0 - shown * shown);
        inputs[at] = kept(total * candidate * input * (1.0 - input));
        forgets[at] = kept(total * last_cell[at] * forget * (1.0 - forget));
        candidates[at] = kept(total * input * (1.0 - candidate * candidate));
        outputs[at] = kept(of_h[at] * shown * output * (1.0 - output));
        of_cell[at] = kept(total * forget);
    }
}

impl Operation<3> for Lstm {
    /// The open gates, and the cells from before the first step on.
    type Saved = [Vec<f32>; 2];

    fn forward(&self, [x, weight, bias]: [View<'_>; 3]) -> (Vec<f32>, Vec<usize>, Self::Saved) {
        let (width, block) = (weight.width(), self.sequences * weight.width());
        let recurrent = Packed::new(&weight, [width, 4 * width], [1, width]);
        let (mut gates, mut h, mut cells) =
            (Vec::with_capacity(x.len()), vec![0.0; x.len() / 4], vec![0.0; block + x.len() / 4]);
        for start in (0..h.len()).step_by(block) {
            gates.extend_from_slice(&x[4 * start..][..4 * block]);
            let gates = &mut gates[4 * start..];
            if start > 0 {
                recurrent.add_product(&h[start - block..start], gates);
            }
            let (last_cells, cells) = cells[start..].split_at_mut(block);
            let states = last_cells.chunks_exact(width).zip(cells.chunks_exact_mut(width));
            let rows = gates.chunks_exact_mut(4 * width).zip(states).zip(h[start..].chunks_exact_mut(width));
            vectorised!(for ((gates, (last_cell, cell)), h) in rows {
                add_scaled(gates, 1.0, &bias);
                advance(gates, last_cell, cell, h);
            });
        }
        (h, vec![x.rows(), width], [gates, cells])
    }

    fn backward(&self, [_, weight, _]: [View<'_>; 3], pass: Backward<'_, Self::Saved>) -> [Vec<f32>; 3] {
        let (width, block) = (weight.width(), self.sequences * weight.width());
        let ([mut gates, cells], mut of_h) = (pass.saved, pass.gradient);
        let recurrent = Packed::new(&weight, [4 * width, width], [width, 1]);
        let (mut of_cells, mut of_bias) = (vec![0.0; block], vec![0.0; 4 * width]);
        for start in (0..of_h.len()).step_by(block).rev() {
            let gates = &mut gates[4 * start..][..4 * block];
            let rows = gates.chunks_exact_mut(4 * width).zip(of_cells.chunks_exact_mut(width)).enumerate();
            vectorised!(for (row, (gates, of_cell)) in rows {
                let at = start + row * width;
                retreat(gates, [&cells[at..], &cells[at + block..]], &of_h[at..], of_cell);
                add_scaled(&mut of_bias, 1.0, gates);
            });
            if start > 0 {
                recurrent.add_product(gates, &mut of_h[start - block..start]);
            }
        }
        let last_h = Matrix::new(&pass.output[..of_h.len() - block], width);
        let of_weight = Matrix::new(&gates[4 * block..], 4 * width).transposed().times(last_h);
        [gates, of_weight, of_bias]
    }

    fn plain(&self, [x, weight, bias]: [&Tensor; 3]) -> Result<Tensor> {
        let mut cell = Tensor::zeros((self.sequences, weight.dim(1)?), x.dtype(), x.device())?;
        let mut h = vec![cell.clone()];
        for (step, x) in x.chunk(x.dim(0)? / self.sequences, 0)?.into_iter().enumerate() {
            let gates = (x + h[step].matmul(&weight.t()?)?)?.broadcast_add(bias)?.chunk(4, 1)?;
            cell =
                ((plain_logistic(&gates[1])? * cell)? + (plain_logistic(&gates[0])? * gates[2].tanh()?)?)?;
            h.push((plain_logistic(&gates[3])? * cell.tanh()?)?);
        }
        Tensor::cat(&h[1..], 0)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_its_twin() {
        for sequences in [1, 11] {
            crate::testing::assert_twins(
                super::Lstm { sequences },
                [&[4 * sequences, 4 * 13], &[4 * 13, 13], &[4 * 13]],
            );
        }
    }
}
