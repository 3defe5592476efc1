//! An LSTM layer, a step at a time for all the sequences together.

use super::{
    Backward, CpuForm, Output,
    matrix::Matrix,
    packed::Packed,
    simd::{add_scaled, sigmoid, tanh},
};
use crate::{host::View, ops::Lstm, vectorised};

/// A gradient that has faded below this is dropped, before it becomes a slow subnormal number.
const SMALLEST_GRADIENT: f32 = 1e-20;

/// What the forward pass leaves for the backward pass.
pub(crate) struct LstmStates {
    /// After their activations: (steps x sequences, 4 x width).
    gates: Vec<f32>,
    /// From the zeros before the first step on: ((steps + 1) x sequences, width).
    cells: Vec<f32>,
}

impl CpuForm<3> for Lstm {
    type Saved = LstmStates;

    fn forward(&self, [x, weight, bias]: [View<'_>; 3]) -> Output<LstmStates> {
        let width = weight.width();
        // Values in one step of the output.
        let step_size = self.sequences * width;
        let recurrent = Packed::new(Matrix::new(&weight, width).transposed());
        let mut gates = Vec::with_capacity(x.len());
        let mut hidden = vec![0.0; x.len() / 4];
        let mut cells = vec![0.0; step_size + hidden.len()];
        for start in (0..hidden.len()).step_by(step_size) {
            gates.extend_from_slice(&x[4 * start..][..4 * step_size]);
            let gates = &mut gates[4 * start..];
            if start > 0 {
                recurrent.add_product(&hidden[start - step_size..start], gates);
            }
            let (previous_cells, cells) = cells[start..].split_at_mut(step_size);
            let hidden = &mut hidden[start..];
            vectorised!(for (sequence, gates) in gates.chunks_exact_mut(4 * width).enumerate() {
                let first = sequence * width;
                add_scaled(gates, 1.0, &bias);
                cell_forward(gates, &previous_cells[first..], &mut cells[first..], &mut hidden[first..]);
            });
        }
        Output { values: hidden, shape: vec![x.rows(), width], saved: LstmStates { gates, cells } }
    }

    fn backward(&self, [_, weight, _]: [View<'_>; 3], pass: Backward<'_, LstmStates>) -> [Vec<f32>; 3] {
        let width = weight.width();
        let step_size = self.sequences * width;
        let recurrent = Packed::new(Matrix::new(&weight, width));
        // Step by step, the gates are replaced with their gradients.
        let LstmStates { mut gates, cells } = pass.saved;
        let mut grad_hidden = pass.grad_y;
        let mut grad_cells = vec![0.0; step_size];
        let mut grad_bias = vec![0.0; 4 * width];
        for start in (0..grad_hidden.len()).step_by(step_size).rev() {
            let gates = &mut gates[4 * start..][..4 * step_size];
            vectorised!(for (sequence, gates) in gates.chunks_exact_mut(4 * width).enumerate() {
                let first = start + sequence * width;
                let previous_cell = &cells[first..];
                let cell = &cells[first + step_size..];
                let grad_cell = &mut grad_cells[sequence * width..];
                cell_backward(gates, previous_cell, cell, &grad_hidden[first..], grad_cell);
                add_scaled(&mut grad_bias, 1.0, gates);
            });
            if start > 0 {
                recurrent.add_product(gates, &mut grad_hidden[start - step_size..start]);
            }
        }
        let grad_x = gates;

        // The weight joins each step's output to the next step's gates.
        let previous_hidden = Matrix::new(&pass.y[..grad_hidden.len() - step_size], width);
        let grad_weight =
            Matrix::new(&grad_x[4 * step_size..], 4 * width).transposed().times(previous_hidden);
        [grad_x, grad_weight, grad_bias]
    }
}

/// The gates of one sequence at one step, all of one length.
struct Gates<'a> {
    input: &'a mut [f32],
    forget: &'a mut [f32],
    candidate: &'a mut [f32],
    output: &'a mut [f32],
}

impl<'a> Gates<'a> {
    #[inline(always)]
    fn new(values: &'a mut [f32]) -> Self {
        let width = values.len() / 4;
        let (input, rest) = values.split_at_mut(width);
        let (forget, rest) = rest.split_at_mut(width);
        let (candidate, rest) = rest.split_at_mut(width);
        Self { input, forget, candidate, output: &mut rest[..width] }
    }

    /// Applies each gate's activation in place.
    #[inline(always)]
    fn activate(&mut self) {
        for gate in [&mut *self.input, &mut *self.forget, &mut *self.output] {
            for value in gate {
                *value = sigmoid(*value);
            }
        }
        for value in self.candidate.iter_mut() {
            *value = tanh(*value);
        }
    }
}

/// One step of one sequence: activates the gates in place, and writes the new cell and hidden state.
#[inline(always)]
fn cell_forward(gates: &mut [f32], previous_cell: &[f32], cell: &mut [f32], hidden: &mut [f32]) {
    let mut gates = Gates::new(gates);
    let width = gates.input.len();
    let previous_cell = &previous_cell[..width];
    let cell = &mut cell[..width];
    let hidden = &mut hidden[..width];
    gates.activate();
    for i in 0..width {
        cell[i] = gates.forget[i] * previous_cell[i] + gates.input[i] * gates.candidate[i];
        hidden[i] = gates.output[i] * tanh(cell[i]);
    }
}

/// One step of one sequence: turns the activated gates into their gradients before activation, and the cell's
/// gradient into the previous cell's.
#[inline(always)]
fn cell_backward(
    gates: &mut [f32],
    previous_cell: &[f32],
    cell: &[f32],
    grad_hidden: &[f32],
    grad_cell: &mut [f32],
) {
    let gates = Gates::new(gates);
    let width = gates.input.len();
    let previous_cell = &previous_cell[..width];
    let cell = &cell[..width];
    let grad_hidden = &grad_hidden[..width];
    let grad_cell = &mut grad_cell[..width];
    for i in 0..width {
        let input = gates.input[i];
        let forget = gates.forget[i];
        let candidate = gates.candidate[i];
        let output = gates.output[i];
        let tanh_cell = tanh(cell[i]);
        // The cell reaches the loss through the next cell and through the hidden state.
        let gradient = grad_cell[i] + grad_hidden[i] * output * (1.0 - tanh_cell * tanh_cell);
        gates.input[i] = flush_to_zero(gradient * candidate * input * (1.0 - input));
        gates.forget[i] = flush_to_zero(gradient * previous_cell[i] * forget * (1.0 - forget));
        gates.candidate[i] = flush_to_zero(gradient * input * (1.0 - candidate * candidate));
        gates.output[i] = flush_to_zero(grad_hidden[i] * tanh_cell * output * (1.0 - output));
        grad_cell[i] = flush_to_zero(gradient * forget);
    }
}

#[inline(always)]
fn flush_to_zero(gradient: f32) -> f32 {
    if gradient.abs() < SMALLEST_GRADIENT { 0.0 } else { gradient }
}
