//! Operations that take no tensor, and make a network's inputs from a few words.

use std::collections::HashMap;

use rayon::prelude::*;

use super::{Backward, CpuForm, Output};
use crate::{
    host::View,
    ops::{BitPlanes, InputRows, PositionalEncoding, SQUARES},
};

/// The fewest boards in one task.
const MIN_TASK_BOARDS: usize = 64;

impl CpuForm<0> for BitPlanes {
    type Saved = ();

    fn forward(&self, []: [View<'_>; 0]) -> Output<()> {
        let channels = self.channels;
        let rows = self.boards() * SQUARES;
        let mut values = vec![0.0; rows * channels];
        let words = self.words.par_chunks(Self::WORDS * self.per_board);
        let boards = values.par_chunks_mut(SQUARES * channels).zip(words);
        boards.with_min_len(MIN_TASK_BOARDS).for_each(|(board, words)| expand_planes(board, words, channels));
        Output { values, shape: vec![rows, channels], saved: () }
    }

    fn backward(&self, []: [View<'_>; 0], _: Backward<'_, ()>) -> [Vec<f32>; 0] {
        []
    }
}

/// Writes one board's planes into `board` (64, `channels`), which starts as zeros.
fn expand_planes(board: &mut [f32], words: &[u32], channels: usize) {
    let (planes, _) = words.as_chunks::<{ BitPlanes::WORDS }>();
    for (channel, &[low, high, value_bits]) in planes.iter().enumerate() {
        if value_bits == 0 {
            continue;
        }
        let mut squares = u64::from(high) << 32 | u64::from(low);
        while squares != 0 {
            let square = squares.trailing_zeros() as usize;
            board[square * channels + channel] = f32::from_bits(value_bits);
            // Clears the lowest bit.
            squares &= squares - 1;
        }
    }
}

impl CpuForm<0> for PositionalEncoding {
    type Saved = ();

    fn forward(&self, []: [View<'_>; 0]) -> Output<()> {
        let frequencies: Vec<f64> = (0..self.width).map(|column| frequency(column, self.width)).collect();
        // Positions repeat, so each is encoded once.
        let mut rows = HashMap::<u32, Vec<f32>>::new();
        let mut values = Vec::new();
        for &position in self.positions.iter() {
            let row = rows.entry(position).or_insert_with(|| encode_position(position, &frequencies));
            values.extend_from_slice(row);
        }
        Output { values, shape: vec![self.positions.len(), self.width], saved: () }
    }

    fn backward(&self, []: [View<'_>; 0], _: Backward<'_, ()>) -> [Vec<f32>; 0] {
        []
    }
}

/// In radians for each position. A sine and the cosine after it share one.
fn frequency(column: usize, width: usize) -> f64 {
    let sine_column = column - column % 2;
    10_000_f64.powf(-(sine_column as f64) / width as f64)
}

/// Sines in the even columns, and cosines in the odd ones.
fn encode_position(position: u32, frequencies: &[f64]) -> Vec<f32> {
    let mut row = Vec::with_capacity(frequencies.len());
    for (column, frequency) in frequencies.iter().enumerate() {
        let angle = f64::from(position) * frequency;
        let value = if column % 2 == 0 { angle.sin() } else { angle.cos() };
        row.push(value as f32);
    }
    row
}

impl CpuForm<0> for InputRows {
    type Saved = ();

    fn forward(&self, []: [View<'_>; 0]) -> Output<()> {
        Output { values: self.bits.as_floats().to_vec(), shape: vec![self.rows(), self.width], saved: () }
    }

    fn backward(&self, []: [View<'_>; 0], _: Backward<'_, ()>) -> [Vec<f32>; 0] {
        []
    }
}
