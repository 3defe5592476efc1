use candle_core::{D, Result, Tensor};
use rayon::prelude::*;

use super::{Runs, matmul::Matrix};
use crate::{
    host::View,
    simd::{dot, exp, sum_of},
    tape::{Backward, Operation},
    vectorised,
};

/// Multi-head self-attention within each window, of `qkv` (moves, 3 x heads x size), giving (moves, heads x size).
///
/// Windows lie back to back, so there is no padding to compute or to mask. The plain twin pads and masks.
#[derive(Clone)]
pub struct Attention {
    pub windows: Runs,
    pub heads: usize,
}

impl Attention {
    /// Cuts `values`, of `width` for each move, into the windows that have moves.
    fn windows<'a>(&self, mut values: &'a [f32], width: usize) -> Vec<&'a [f32]> {
        let runs = self.windows.iter().filter(|run| !run.is_empty());
        runs.filter_map(|run| values.split_off(..run.len() * width)).collect()
    }

    fn windows_mut<'a>(&self, mut values: &'a mut [f32], width: usize) -> Vec<&'a mut [f32]> {
        let runs = self.windows.iter().filter(|run| !run.is_empty());
        runs.filter_map(|run| values.split_off_mut(..run.len() * width)).collect()
    }
}

/// Copies a matrix of `size` columns into those of `target` (rows, `width`) that start at `first`.
fn put_columns(target: &mut [f32], width: usize, first: usize, source: &[f32], size: usize) {
    for (target, source) in target.chunks_exact_mut(width).zip(source.chunks_exact(size)) {
        target[first..][..size].copy_from_slice(source);
    }
}

impl Operation<1> for Attention {
    /// Each window's weights, (heads, moves, moves).
    type Saved = Vec<Vec<f32>>;

    fn forward(&self, [qkv]: [View<'_>; 1]) -> (Vec<f32>, Vec<usize>, Self::Saved) {
        let (width, size) = (qkv.width() / 3, qkv.width() / 3 / self.heads);
        let (mut y, scale) = (vec![0.0; qkv.rows() * width], (size as f32).sqrt().recip());
        let windows = self.windows_mut(&mut y, width).into_par_iter().zip(self.windows(&qkv, 3 * width));
        let weights = windows.map(|(y, qkv)| {
            let moves = y.len() / width;
            let (mut weights, mut mixed) = (vec![0.0; self.heads * moves * moves], vec![0.0; moves * size]);
            for (head, weights) in weights.chunks_exact_mut(moves * moves).enumerate() {
                let [q, k, v] = [0, 1, 2]
                    .map(|part| Matrix::new(qkv, 3 * width).columns(part * width + head * size, size));
                q.write_times(k.transposed(), weights);
                vectorised!(for row in weights.chunks_exact_mut(moves) {
                    let top = row.iter().fold(f32::MIN, |top, &score| if score > top { score } else { top });
                    for score in &mut *row {
                        *score = exp((*score - top) * scale);
                    }
                    let share = sum_of(row, row, |weight, _| weight).recip();
                    row.iter_mut().for_each(|weight| *weight *= share);
                });
                Matrix::new(weights, moves).write_times(v, &mut mixed);
                put_columns(y, width, head * size, &mixed, size);
            }
            weights
        });
        let weights = weights.collect();
        (y, vec![qkv.rows(), width], weights)
    }

    fn backward(&self, [qkv]: [View<'_>; 1], pass: Backward<'_, Self::Saved>) -> [Vec<f32>; 1] {
        let (width, size) = (qkv.width() / 3, qkv.width() / 3 / self.heads);
        let (mut of_qkv, scale) = (vec![0.0; qkv.len()], (size as f32).sqrt().recip());
        let windows = (
            self.windows_mut(&mut of_qkv, 3 * width),
            self.windows(&qkv, 3 * width),
            self.windows(&pass.gradient, width),
            &pass.saved,
        );
        windows.into_par_iter().for_each(|(of_qkv, qkv, of_y, weights)| {
            let moves = of_y.len() / width;
            let (mut of_scores, mut of_part) = (vec![0.0; moves * moves], vec![0.0; moves * size]);
            for (head, weights) in weights.chunks_exact(moves * moves).enumerate() {
                let [q, k, v] = [0, 1, 2]
                    .map(|part| Matrix::new(qkv, 3 * width).columns(part * width + head * size, size));
                let of_y = Matrix::new(of_y, width).columns(head * size, size);
                of_y.write_times(v.transposed(), &mut of_scores);
                vectorised!(for (gradient, weights) in
                    of_scores.chunks_exact_mut(moves).zip(weights.chunks_exact(moves))
                {
                    let mean = dot(gradient, weights);
                    gradient
                        .iter_mut()
                        .zip(weights)
                        .for_each(|(gradient, weight)| *gradient = (*gradient - mean) * weight * scale);
                });
                let (of_scores, weights) = (Matrix::new(&of_scores, moves), Matrix::new(weights, moves));
                for (part, (left, right)) in
                    [(of_scores, k), (of_scores.transposed(), q), (weights.transposed(), of_y)]
                        .into_iter()
                        .enumerate()
                {
                    left.write_times(right, &mut of_part);
                    put_columns(of_qkv, 3 * width, part * width + head * size, &of_part, size);
                }
            }
        });
        [of_qkv]
    }

    fn plain(&self, [qkv]: [&Tensor; 1]) -> Result<Tensor> {
        let (windows, longest) = (self.windows.count(), self.windows.longest());
        // Each padded place's move and mask, and each move's padded place.
        let (mut moves, mut mask, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (length, place) in
            self.windows.iter().flat_map(|run| (0..longest).map(move |place| (run.len(), place)))
        {
            let is_real = place < length;
            moves.push(if is_real { places.len() as u32 } else { 0 });
            places.extend(is_real.then_some(mask.len() as u32));
            mask.push(if is_real { 0.0 } else { -1e30_f32 });
        }
        let (device, size) = (qkv.device(), qkv.dim(1)? / 3 / self.heads);
        let padded = qkv
            .index_select(&Tensor::new(moves, device)?, 0)?
            .reshape((windows, longest, 3, self.heads, size))?;
        let part = |index| padded.narrow(2, index, 1)?.squeeze(2)?.transpose(1, 2)?.contiguous(); // (windows, heads, longest, size)
        let scores = (part(0)?.matmul(&part(1)?.t()?)? / (size as f64).sqrt())?;
        let scores = scores.broadcast_add(&Tensor::from_vec(mask, (windows, 1, 1, longest), device)?)?;
        let weights = scores.broadcast_sub(&scores.detach().max_keepdim(D::Minus1)?)?.exp()?;
        let mixed = weights.broadcast_div(&weights.sum_keepdim(D::Minus1)?)?.matmul(&part(2)?)?;
        mixed
            .transpose(1, 2)?
            .reshape((windows * longest, self.heads * size))?
            .index_select(&Tensor::new(places, device)?, 0)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_its_twin() {
        crate::testing::assert_twins(
            super::Attention { windows: crate::testing::runs(&[5, 0, 1, 33, 2]), heads: 3 },
            [&[41, 3 * 3 * 7]],
        );
    }
}
