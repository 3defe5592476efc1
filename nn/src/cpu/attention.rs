//! Self-attention, with a task for each window.

use rayon::prelude::*;

use super::{
    Backward, CpuForm, Output,
    matrix::Matrix,
    simd::{self, dot, exp},
};
use crate::{
    SQUARES, Segments,
    host::View,
    ops::{Attention, BoardAttention},
    vectorised,
};

impl CpuForm<1> for Attention {
    /// The attention weights (heads, rows, rows) of each window that has rows.
    type Saved = Vec<Vec<f32>>;

    fn forward(&self, [qkv]: [View<'_>; 1]) -> Output<Self::Saved> {
        let heads = Heads::new(self.heads, qkv);
        let mut y = vec![0.0; qkv.rows() * heads.width];
        let tasks = (split(&qkv, &self.windows, qkv.width()), split_mut(&mut y, &self.windows, heads.width));
        let weights = tasks.into_par_iter().map(|(qkv, y)| heads.forward(qkv, None, y)).collect();
        Output { values: y, shape: vec![qkv.rows(), heads.width], saved: weights }
    }

    fn backward(&self, [qkv]: [View<'_>; 1], pass: Backward<'_, Self::Saved>) -> [Vec<f32>; 1] {
        let heads = Heads::new(self.heads, qkv);
        let mut grad_qkv = vec![0.0; qkv.len()];
        let tasks = (
            split(&qkv, &self.windows, qkv.width()),
            &pass.saved,
            split(&pass.grad_y, &self.windows, heads.width),
            split_mut(&mut grad_qkv, &self.windows, qkv.width()),
        );
        tasks.into_par_iter().for_each(|(qkv, weights, grad_y, grad_qkv)| {
            heads.backward(qkv, weights, grad_y, grad_qkv, None);
        });
        [grad_qkv]
    }
}

impl CpuForm<2> for BoardAttention {
    /// The attention weights (heads, 64, 64) of each board.
    type Saved = Vec<Vec<f32>>;

    fn forward(&self, [qkv, bias]: [View<'_>; 2]) -> Output<Self::Saved> {
        let heads = Heads::new(self.heads, qkv);
        let mut y = vec![0.0; qkv.rows() * heads.width];
        let tasks = (
            qkv.par_chunks(SQUARES * qkv.width()),
            bias.par_chunks(self.heads * SQUARES * SQUARES),
            y.par_chunks_mut(SQUARES * heads.width),
        );
        let weights = tasks.into_par_iter().map(|(qkv, bias, y)| heads.forward(qkv, Some(bias), y)).collect();
        Output { values: y, shape: vec![qkv.rows(), heads.width], saved: weights }
    }

    fn backward(&self, [qkv, bias]: [View<'_>; 2], pass: Backward<'_, Self::Saved>) -> [Vec<f32>; 2] {
        let heads = Heads::new(self.heads, qkv);
        let mut grad_qkv = vec![0.0; qkv.len()];
        let mut grad_bias = vec![0.0; bias.len()];
        let tasks = (
            qkv.par_chunks(SQUARES * qkv.width()),
            &pass.saved,
            pass.grad_y.par_chunks(SQUARES * heads.width),
            grad_qkv.par_chunks_mut(SQUARES * qkv.width()),
            grad_bias.par_chunks_mut(self.heads * SQUARES * SQUARES),
        );
        tasks.into_par_iter().for_each(|(qkv, weights, grad_y, grad_qkv, grad_bias)| {
            heads.backward(qkv, weights, grad_y, grad_qkv, Some(grad_bias));
        });
        [grad_qkv, grad_bias]
    }
}

/// Cuts `values` (rows, `width`) into the windows that have rows.
fn split<'a>(mut values: &'a [f32], windows: &Segments, width: usize) -> Vec<&'a [f32]> {
    let windows = windows.iter().filter(|window| !window.is_empty());
    windows.filter_map(|window| values.split_off(..window.len() * width)).collect()
}

fn split_mut<'a>(mut values: &'a mut [f32], windows: &Segments, width: usize) -> Vec<&'a mut [f32]> {
    let windows = windows.iter().filter(|window| !window.is_empty());
    windows.filter_map(|window| values.split_off_mut(..window.len() * width)).collect()
}

/// The thirds of a row of `qkv`, in order.
#[derive(Clone, Copy)]
enum Part {
    Queries,
    Keys,
    Values,
}

/// How a row is divided among the heads.
#[derive(Clone, Copy)]
struct Heads {
    count: usize,
    /// Columns of one head.
    size: usize,
    /// Columns of them all: those of the output, and a third of those of `qkv`.
    width: usize,
    /// The factor of the scores.
    scale: f32,
}

impl Heads {
    fn new(count: usize, qkv: View<'_>) -> Self {
        let width = qkv.width() / 3;
        let size = width / count;
        Self { count, size, width, scale: (size as f32).sqrt().recip() }
    }

    /// Writes one window's output, and returns its attention weights. `bias` has their shape.
    fn forward(self, qkv: &[f32], bias: Option<&[f32]>, y: &mut [f32]) -> Vec<f32> {
        let rows = y.len() / self.width;
        let mut weights = vec![0.0; self.count * rows * rows];
        let mut mixed = vec![0.0; rows * self.size];
        for (head, weights) in weights.chunks_exact_mut(rows * rows).enumerate() {
            let queries = self.read_part(qkv, Part::Queries, head);
            let keys = self.read_part(qkv, Part::Keys, head);
            let values = self.read_part(qkv, Part::Values, head);

            queries.write_times(keys.transposed(), weights);
            if let Some(bias) = bias {
                // The softmax scales the sum.
                vectorised!(simd::add_scaled(
                    weights,
                    self.scale.recip(),
                    &bias[head * rows * rows..][..rows * rows]
                ));
            }
            vectorised!(for scores in weights.chunks_exact_mut(rows) {
                scaled_softmax(scores, self.scale);
            });
            Matrix::new(weights, rows).write_times(values, &mut mixed);
            self.write_columns(y, self.width, head * self.size, &mixed);
        }
        weights
    }

    /// Writes one window's `grad_qkv`, and adds to any `grad_bias`.
    fn backward(
        self,
        qkv: &[f32],
        weights: &[f32],
        grad_y: &[f32],
        grad_qkv: &mut [f32],
        mut grad_bias: Option<&mut [f32]>,
    ) {
        let rows = grad_y.len() / self.width;
        let mut grad_scores = vec![0.0; rows * rows];
        let mut grad_part = vec![0.0; rows * self.size];
        for (head, weights) in weights.chunks_exact(rows * rows).enumerate() {
            let queries = self.read_part(qkv, Part::Queries, head);
            let keys = self.read_part(qkv, Part::Keys, head);
            let values = self.read_part(qkv, Part::Values, head);
            let grad_mixed = Matrix::new(grad_y, self.width).columns(head * self.size, self.size);

            grad_mixed.write_times(values.transposed(), &mut grad_scores);
            let score_rows = grad_scores.chunks_exact_mut(rows).zip(weights.chunks_exact(rows));
            vectorised!(for (gradient, weights) in score_rows {
                scaled_softmax_backward(gradient, weights, self.scale);
            });
            if let Some(grad_bias) = &mut grad_bias {
                let own = &mut grad_bias[head * rows * rows..][..rows * rows];
                vectorised!(simd::add_scaled(own, self.scale.recip(), &grad_scores));
            }

            let grad_scores = Matrix::new(&grad_scores, rows);
            grad_scores.write_times(keys, &mut grad_part);
            self.write_part(grad_qkv, Part::Queries, head, &grad_part);
            grad_scores.transposed().write_times(queries, &mut grad_part);
            self.write_part(grad_qkv, Part::Keys, head, &grad_part);
            Matrix::new(weights, rows).transposed().write_times(grad_mixed, &mut grad_part);
            self.write_part(grad_qkv, Part::Values, head, &grad_part);
        }
    }

    /// Where a head's part starts in a row of `qkv`.
    fn first_column(self, part: Part, head: usize) -> usize {
        part as usize * self.width + head * self.size
    }

    /// A head's queries, keys or values, as (rows, size).
    fn read_part(self, qkv: &[f32], part: Part, head: usize) -> Matrix<'_> {
        Matrix::new(qkv, 3 * self.width).columns(self.first_column(part, head), self.size)
    }

    /// Copies `source` (rows, size) to where [`read_part`](Self::read_part) reads.
    fn write_part(self, qkv: &mut [f32], part: Part, head: usize, source: &[f32]) {
        self.write_columns(qkv, 3 * self.width, self.first_column(part, head), source);
    }

    /// Copies `source` (rows, size) into `target` (rows, `target_width`), from `first_column` on.
    fn write_columns(self, target: &mut [f32], target_width: usize, first_column: usize, source: &[f32]) {
        for (target, source) in target.chunks_exact_mut(target_width).zip(source.chunks_exact(self.size)) {
            target[first_column..][..self.size].copy_from_slice(source);
        }
    }
}

/// Replaces a row of scores with the softmax of `scale` times them.
#[inline(always)]
fn scaled_softmax(row: &mut [f32], scale: f32) {
    let max = row.iter().fold(f32::MIN, |max, &score| if score > max { score } else { max });
    for score in row.iter_mut() {
        *score = exp((*score - max) * scale);
    }
    let inverse_sum = simd::sum(row).recip();
    for weight in row {
        *weight *= inverse_sum;
    }
}

/// Turns the gradient of a row of weights into that of its scores.
#[inline(always)]
fn scaled_softmax_backward(gradient: &mut [f32], weights: &[f32], scale: f32) {
    let mean = dot(gradient, weights);
    for (gradient, weight) in gradient.iter_mut().zip(weights) {
        *gradient = (*gradient - mean) * weight * scale;
    }
}
