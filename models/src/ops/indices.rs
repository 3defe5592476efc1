//! Whole numbers that the host works out and an operation needs.

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

use candle_core::{Error, Result, Tensor};

use crate::Backend;

/// Words on the host, and also on the GPU if there is one. Cheap to clone.
#[derive(Clone)]
pub struct Words {
    values: Arc<Vec<u32>>,
    uploaded: Option<Tensor>,
}

impl Words {
    pub fn new(values: Vec<u32>, backend: Backend) -> Result<Self> {
        let uploaded = backend.gpu().map(|gpu| gpu.upload(&values)).transpose()?;
        Ok(Self { values: values.into(), uploaded })
    }

    /// The bits of these numbers.
    pub fn of_floats(values: Vec<f32>, backend: Backend) -> Result<Self> {
        Self::new(bytemuck::cast_vec(values), backend)
    }

    pub fn on_gpu(&self) -> Result<&Tensor> {
        self.uploaded.as_ref().ok_or_else(|| Error::msg("these inputs were staged for the CPU"))
    }
}

impl Deref for Words {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.values
    }
}

/// A cut of rows into consecutive runs, held as each run's first row and then the total. A run may be empty.
#[derive(Clone)]
pub struct Runs(Words);

impl Runs {
    pub fn new(lengths: impl IntoIterator<Item = u32>, backend: Backend) -> Result<Self> {
        let ends = lengths.into_iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Words::new([0].into_iter().chain(ends).collect(), backend).map(Self)
    }

    pub fn count(&self) -> usize {
        self.0.len() - 1
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.0.array_windows().map(|&[start, end]| start as usize..end as usize)
    }

    pub fn longest(&self) -> usize {
        self.iter().map(|run| run.len()).max().unwrap_or(0)
    }

    pub fn on_gpu(&self) -> Result<&Tensor> {
        self.0.on_gpu()
    }
}
