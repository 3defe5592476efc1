//! Operations that take no tensor, and make a network's inputs from a few words.

use anyhow::Result;
use candle_core::Tensor;

use super::SQUARES;
use crate::{Backend, IndexBuffer, OpKind, Operation, Tape, Value, gpu::forms, host};

/// A channel of a board that has one value on some squares, and zero on the rest.
#[derive(Clone, Copy)]
pub struct BitPlane {
    /// A bit for each square.
    pub squares: u64,
    /// What those squares hold.
    pub value: f32,
}

/// Boards of bit planes, which expand to (boards x 64, channels). Channels past the planes are zero.
#[derive(Clone)]
pub struct BitPlanes {
    /// For each plane, the low and high halves of its squares and the bits of its value.
    pub(crate) words: IndexBuffer,
    pub(crate) per_board: usize,
    pub(crate) channels: usize,
}

impl BitPlanes {
    /// Words in a plane.
    pub(crate) const WORDS: usize = 3;

    /// `planes` has `per_board` for each board.
    pub fn new(
        planes: impl Iterator<Item = BitPlane>,
        per_board: usize,
        channels: usize,
        backend: Backend,
    ) -> Result<Self> {
        let words = planes.flat_map(|BitPlane { squares, value }| {
            [squares as u32, (squares >> 32) as u32, value.to_bits()]
        });
        Ok(Self { words: IndexBuffer::new(words.collect(), backend)?, per_board, channels })
    }

    /// How many there are.
    pub fn boards(&self) -> usize {
        self.words.len() / (Self::WORDS * self.per_board)
    }
}

impl Operation<0> for BitPlanes {
    fn reference(&self, []: [&Tensor; 0]) -> candle_core::Result<Tensor> {
        let mut values = Vec::new();
        for board in self.words.chunks_exact(Self::WORDS * self.per_board) {
            for square in 0..SQUARES {
                for plane in board.chunks_exact(Self::WORDS) {
                    let is_set = plane[square / 32] >> (square % 32) & 1 == 1;
                    values.push(if is_set { f32::from_bits(plane[2]) } else { 0.0 });
                }
            }
        }
        let planes = host::tensor(values, (self.boards() * SQUARES, self.per_board))?;
        planes.pad_with_zeros(1, 0, self.channels - self.per_board)
    }
}

/// The sine and cosine encoding of each row's position, as (rows, width), with the two interleaved.
#[derive(Clone)]
pub struct PositionalEncoding {
    /// One for each row.
    pub positions: IndexBuffer,
    /// Values in a row.
    pub width: usize,
}

impl Operation<0> for PositionalEncoding {
    fn reference(&self, []: [&Tensor; 0]) -> candle_core::Result<Tensor> {
        let mut values = Vec::new();
        for &position in self.positions.iter() {
            for column in 0..self.width {
                let wavelength = 10_000_f64.powf((column / 2 * 2) as f64 / self.width as f64);
                let angle = f64::from(position) / wavelength;
                values.push(if column % 2 == 0 { angle.sin() } else { angle.cos() } as f32);
            }
        }
        host::tensor(values, (self.positions.len(), self.width))
    }
}

/// Rows of numbers, as they are.
#[derive(Clone)]
pub struct InputRows {
    pub(crate) bits: IndexBuffer,
    pub(crate) width: usize,
}

impl InputRows {
    /// `values` is row-major.
    pub fn new(values: Vec<f32>, width: usize, backend: Backend) -> Result<Self> {
        Ok(Self { bits: IndexBuffer::of_floats(values, backend)?, width })
    }

    pub(crate) fn rows(&self) -> usize {
        self.bits.len() / self.width
    }
}

impl Operation<0> for InputRows {
    fn reference(&self, []: [&Tensor; 0]) -> candle_core::Result<Tensor> {
        let values = self.bits.iter().map(|&bits| f32::from_bits(bits)).collect();
        host::tensor(values, (self.rows(), self.width))
    }
}

impl Tape {
    /// (boards x 64, channels)
    pub fn planes(&self, planes: &BitPlanes) -> Result<Value> {
        match self.kernels_for(OpKind::Planes) {
            Some(gpu) => Ok(self.constant(forms::expand_planes(gpu, planes)?)),
            None => self.apply_cpu_form(planes.clone(), []),
        }
    }

    /// (rows, width)
    pub fn positional_encoding(&self, encoding: &PositionalEncoding) -> Result<Value> {
        match self.kernels_for(OpKind::Positions) {
            Some(gpu) => Ok(self.constant(forms::positional_encoding(gpu, encoding)?)),
            None => self.apply_cpu_form(encoding.clone(), []),
        }
    }

    /// (rows, width)
    pub fn input(&self, rows: &InputRows) -> Result<Value> {
        match self.kernels_for(OpKind::InputRows) {
            Some(gpu) => Ok(self.constant(forms::input_rows(gpu, rows)?)),
            None => self.apply_cpu_form(rows.clone(), []),
        }
    }
}
