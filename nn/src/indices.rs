//! Whole numbers that the host works out and an operation needs.

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

use anyhow::{Context, Result};
use candle_core::Tensor;

use crate::{Backend, gpu::AnyThreadTensor};

/// 32-bit words on the host, and also on the GPU if there is one. Cheap to clone.
#[derive(Clone)]
pub struct IndexBuffer {
    values: Arc<Vec<u32>>,
    uploaded: Option<AnyThreadTensor>,
}

impl IndexBuffer {
    /// Uploads the values beside whatever a GPU is computing.
    pub fn new(values: Vec<u32>, backend: Backend) -> Result<Self> {
        let uploaded = match backend.gpu() {
            Some(gpu) => Some(AnyThreadTensor::new(gpu.upload(&values)?, backend)),
            None => None,
        };
        Ok(Self { values: values.into(), uploaded })
    }

    /// The bits of these numbers.
    pub(crate) fn of_floats(values: Vec<f32>, backend: Backend) -> Result<Self> {
        Self::new(bytemuck::cast_vec(values), backend)
    }

    /// Undoes [`of_floats`](Self::of_floats).
    pub(crate) fn as_floats(&self) -> &[f32] {
        bytemuck::cast_slice(&self.values)
    }

    pub(crate) fn on_gpu(&self) -> Result<&Tensor> {
        self.uploaded.as_deref().context("these inputs were staged for the CPU")
    }
}

impl Deref for IndexBuffer {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.values
    }
}

/// A cut of rows into consecutive segments. A segment may be empty. Cheap to clone.
#[derive(Clone)]
pub struct Segments {
    /// Each segment's first row, and then the number of rows.
    starts: IndexBuffer,
}

impl Segments {
    /// From the number of rows in each.
    pub fn new(lengths: impl IntoIterator<Item = u32>, backend: Backend) -> Result<Self> {
        let mut starts = vec![0];
        let mut end = 0;
        for length in lengths {
            end += length;
            starts.push(end);
        }
        Ok(Self { starts: IndexBuffer::new(starts, backend)? })
    }

    /// How many segments there are.
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The rows in them all.
    pub fn rows(&self) -> usize {
        self.starts[self.count()] as usize
    }

    /// The rows of each.
    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.starts.array_windows().map(|&[start, end]| start as usize..end as usize)
    }

    pub(crate) fn longest(&self) -> usize {
        self.iter().map(|segment| segment.len()).max().unwrap_or(0)
    }

    pub(crate) fn on_gpu(&self) -> Result<&Tensor> {
        self.starts.on_gpu()
    }
}
