//! Operations that take no tensor, and make a network's inputs from a few words. Their twins are their
//! host forms, copied to the device.

use std::collections::HashMap;

use candle_core::{Result, Tensor};
use chessprint_games::planes::Plane;
use rayon::prelude::*;
use shakmaty::Bitboard;

use super::Words;
use crate::{
    Backend,
    host::{self, View},
    tape::{Backward, Operation},
};

/// Boards of `count` planes as (boards x 64, channels). Channels past the planes are zero.
#[derive(Clone)]
pub struct Planes {
    /// For each plane, the low and high halves of its squares and the bits of its value.
    pub words: Words,
    pub count: usize,
    pub channels: usize,
}

/// The sine and cosine encoding of each move's number, (moves, width), with the two interleaved.
#[derive(Clone)]
pub struct Positions {
    pub numbers: Words,
    pub width: usize,
}

/// Rows of `width` numbers, as they are.
#[derive(Clone)]
pub struct Numbers {
    pub bits: Words,
    pub width: usize,
}

impl Planes {
    pub fn new(
        planes: impl Iterator<Item = Plane>,
        count: usize,
        channels: usize,
        backend: Backend,
    ) -> Result<Self> {
        let words = planes
            .flat_map(|Plane { squares, value }| [squares as u32, (squares >> 32) as u32, value.to_bits()]);
        Ok(Self { words: Words::new(words.collect(), backend)?, count, channels })
    }

    pub fn boards(&self) -> usize {
        self.words.len() / (3 * self.count)
    }
}

impl Operation<0> for Planes {
    type Saved = ();

    fn forward(&self, []: [View<'_>; 0]) -> (Vec<f32>, Vec<usize>, ()) {
        let mut values = vec![0.0; self.boards() * 64 * self.channels];
        let boards = values.par_chunks_mut(64 * self.channels).zip(self.words.par_chunks(3 * self.count));
        boards.with_min_len(64).for_each(|(board, planes)| {
            for (channel, &[low, high, value]) in planes.as_chunks().0.iter().enumerate() {
                let squares = Bitboard(if value == 0 { 0 } else { u64::from(high) << 32 | u64::from(low) });
                squares.for_each(|square| {
                    board[usize::from(square) * self.channels + channel] = f32::from_bits(value)
                });
            }
        });
        (values, vec![self.boards() * 64, self.channels], ())
    }

    fn backward(&self, []: [View<'_>; 0], _: Backward<'_, ()>) -> [Vec<f32>; 0] {
        []
    }

    fn plain(&self, []: [&Tensor; 0]) -> Result<Tensor> {
        let (values, shape, ()) = self.forward([]);
        host::tensor(values, shape)
    }
}

impl Operation<0> for Numbers {
    type Saved = ();

    fn forward(&self, []: [View<'_>; 0]) -> (Vec<f32>, Vec<usize>, ()) {
        (bytemuck::cast_slice(&self.bits).into(), vec![self.bits.len() / self.width, self.width], ())
    }

    fn backward(&self, []: [View<'_>; 0], _: Backward<'_, ()>) -> [Vec<f32>; 0] {
        []
    }

    fn plain(&self, []: [&Tensor; 0]) -> Result<Tensor> {
        let (values, shape, ()) = self.forward([]);
        host::tensor(values, shape)
    }
}

impl Operation<0> for Positions {
    type Saved = ();

    fn forward(&self, []: [View<'_>; 0]) -> (Vec<f32>, Vec<usize>, ()) {
        let rate = |at: usize| 10_000_f64.powf(-((at - at % 2) as f64) / self.width as f64);
        let rates: Vec<_> = (0..self.width).map(rate).collect();
        let (mut rows, mut encoding) = (HashMap::<u32, Vec<f32>>::new(), Vec::new());
        for &number in self.numbers.iter() {
            let wave =
                |(at, rate): (usize, &f64)| [f64::sin, f64::cos][at % 2](f64::from(number) * rate) as f32;
            let row = rows.entry(number).or_insert_with(|| rates.iter().enumerate().map(wave).collect());
            encoding.extend_from_slice(row);
        }
        (encoding, vec![self.numbers.len(), self.width], ())
    }

    fn backward(&self, []: [View<'_>; 0], _: Backward<'_, ()>) -> [Vec<f32>; 0] {
        []
    }

    fn plain(&self, []: [&Tensor; 0]) -> Result<Tensor> {
        let (values, shape, ()) = self.forward([]);
        host::tensor(values, shape)
    }
}
