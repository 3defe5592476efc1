use anyhow::ensure;
use candle_core::{D, Result, Tensor};

use crate::{Operation, SQUARES, Value};

/// Multi-head self-attention among the squares of each board, with a bias added to the scaled scores. From `qkv`
/// (boards x 64, 3 x heads x size) and `bias` (boards, heads, 64 queries, 64 keys) to (boards x 64, heads x size).
pub(crate) struct BoardAttention {
    pub heads: usize,
}

impl Operation<2> for BoardAttention {
    fn reference(&self, [qkv, bias]: [&Tensor; 2]) -> Result<Tensor> {
        let (rows, columns) = qkv.dims2()?;
        let boards = rows / SQUARES;
        let size = columns / 3 / self.heads;
        let qkv = qkv.reshape((boards, SQUARES, 3, self.heads, size))?;
        // (boards, heads, 64, size)
        let part = |index| qkv.narrow(2, index, 1)?.squeeze(2)?.transpose(1, 2)?.contiguous();
        let scores = (part(0)?.matmul(&part(1)?.t()?)? / (size as f64).sqrt())?;
        let scores = (scores + bias.reshape((boards, self.heads, SQUARES, SQUARES))?)?;
        let mixed = candle_nn::ops::softmax(&scores, D::Minus1)?.matmul(&part(2)?)?;
        mixed.transpose(1, 2)?.reshape((rows, columns / 3))
    }
}

impl Value {
    /// Attention among each board's squares, of these queries, keys and values as (boards x 64, 3 x heads x size). `bias`
    /// has 64 x 64 scores for each board and head.
    pub fn board_attention(&self, bias: &Self, heads: usize) -> anyhow::Result<Self> {
        let fits = self.rows().is_multiple_of(SQUARES)
            && self.width().is_multiple_of(3 * heads)
            && bias.tensor().elem_count() == self.rows() * heads * SQUARES;
        ensure!(
            fits,
            "{:?} and the bias {:?} are not of boards with {heads} heads",
            self.dims(),
            bias.dims()
        );
        self.tape().apply_cpu_form(BoardAttention { heads }, [self, bias])
    }
}
