use candle_core::{D, Result, Tensor};

use crate::{Operation, Segments};

/// A score that softmax turns into zero.
const MASKED: f32 = -1e30;

/// Multi-head self-attention within each window, from `qkv` (rows, 3 x heads x size) to (rows, heads x size).
///
/// Windows lie back to back, so the faster forms have no padding to compute or to mask.
#[derive(Clone)]
pub(crate) struct Attention {
    pub windows: Segments,
    pub heads: usize,
}

impl Operation<1> for Attention {
    fn reference(&self, [qkv]: [&Tensor; 1]) -> Result<Tensor> {
        let windows = self.windows.count();
        let longest = self.windows.longest();
        let size = qkv.dim(1)? / 3 / self.heads;
        let device = qkv.device();

        // Windows are padded to the longest.
        let mut row_of_place = Vec::new();
        let mut place_of_row = Vec::new();
        let mut mask = Vec::new();
        for window in self.windows.iter() {
            for row in window.start..window.start + longest {
                if window.contains(&row) {
                    place_of_row.push(mask.len() as u32);
                    row_of_place.push(row as u32);
                    mask.push(0.0);
                } else {
                    row_of_place.push(0);
                    mask.push(MASKED);
                }
            }
        }
        let padded = qkv.index_select(&Tensor::new(row_of_place, device)?, 0)?;
        let padded = padded.reshape((windows, longest, 3, self.heads, size))?;
        // (windows, heads, longest, size)
        let part = |index| padded.narrow(2, index, 1)?.squeeze(2)?.transpose(1, 2)?.contiguous();
        let queries = part(0)?;
        let keys = part(1)?;
        let values = part(2)?;

        let scores = (queries.matmul(&keys.t()?)? / (size as f64).sqrt())?;
        let scores = scores.broadcast_add(&Tensor::from_vec(mask, (windows, 1, 1, longest), device)?)?;
        let mixed = candle_nn::ops::softmax(&scores, D::Minus1)?.matmul(&values)?;
        let mixed = mixed.transpose(1, 2)?.reshape((windows * longest, self.heads * size))?;
        mixed.index_select(&Tensor::new(place_of_row, device)?, 0)
    }
}
