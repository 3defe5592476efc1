use candle_core::{Result, Tensor};
use candle_nn::ops::sigmoid;

use crate::Operation;

/// An LSTM layer over whole sequences, from a state of zeros, with PyTorch's order of gates.
///
/// `x` (steps x sequences, 4 x cells) is the inputs' share of the gates, `weight` (4 x cells, cells) is the
/// recurrent one, and `bias` is (4 x cells). The output is (steps x sequences, cells).
pub(crate) struct Lstm {
    pub sequences: usize,
}

impl Operation<3> for Lstm {
    fn reference(&self, [x, weight, bias]: [&Tensor; 3]) -> Result<Tensor> {
        let mut cell = Tensor::zeros((self.sequences, weight.dim(1)?), x.dtype(), x.device())?;
        let mut hidden = cell.clone();
        let mut outputs = Vec::new();
        for x in x.chunk(x.dim(0)? / self.sequences, 0)? {
            let gates = (x + hidden.matmul(&weight.t()?)?)?.broadcast_add(bias)?.chunk(4, 1)?;
            let input = sigmoid(&gates[0])?;
            let forget = sigmoid(&gates[1])?;
            let candidate = gates[2].tanh()?;
            let output = sigmoid(&gates[3])?;
            cell = ((forget * cell)? + (input * candidate)?)?;
            hidden = (output * cell.tanh()?)?;
            outputs.push(hidden.clone());
        }
        Tensor::cat(&outputs, 0)
    }
}
