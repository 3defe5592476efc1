use anyhow::{Result, ensure};
use candle_core::Tensor;

use crate::{OpKind, Operation, Segments, Value, gpu::forms};

/// The mean of each segment of the rows of `x` (rows, width), as (segments, width).
pub(crate) struct MeanPool {
    pub segments: Segments,
}

impl Operation<1> for MeanPool {
    fn reference(&self, [x]: [&Tensor; 1]) -> candle_core::Result<Tensor> {
        let mut segment_of_row = Vec::new();
        let mut shares = Vec::new();
        for (index, segment) in self.segments.iter().enumerate() {
            segment_of_row.resize(segment.end, index as u32);
            shares.resize(segment.end, 1.0 / segment.len() as f32);
        }
        let terms = x.broadcast_mul(&Tensor::new(shares, x.device())?.unsqueeze(1)?)?;
        let zeros = Tensor::zeros((self.segments.count(), x.dim(1)?), x.dtype(), x.device())?;
        zeros.index_add(&Tensor::new(segment_of_row, x.device())?, &terms, 0)
    }
}

impl Value {
    /// The mean of each segment of the rows, as (segments, width). An empty segment gives zeros.
    pub fn mean_pool(&self, segments: &Segments) -> Result<Self> {
        ensure!(segments.rows() == self.rows(), "segments of {} rows pool {}", segments.rows(), self.rows());
        match self.tape().kernels_for(OpKind::MeanPool) {
            Some(gpu) => forms::mean_pool(gpu, self, segments),
            None => self.tape().apply_cpu_form(MeanPool { segments: segments.clone() }, [self]),
        }
    }
}
