//! Making tensors on a GPU, and moving their values.
#![allow(unsafe_code)]

use std::ops::Deref;

use anyhow::{Result, bail, ensure};
use candle_core::{DType, Tensor};

use super::{Gpu, profile::Cost};
use crate::Backend;

/// Kernels index with 32 bits.
const MAX_VALUES: usize = i32::MAX as usize;

/// A tensor that any thread may be the last to drop. Freeing a GPU's memory needs its context on that thread.
#[derive(Clone)]
pub(crate) struct AnyThreadTensor {
    tensor: Tensor,
    backend: Backend,
}

impl AnyThreadTensor {
    pub fn new(tensor: Tensor, backend: Backend) -> Self {
        Self { tensor, backend }
    }
}

impl Deref for AnyThreadTensor {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.tensor
    }
}

impl Drop for AnyThreadTensor {
    fn drop(&mut self) {
        if let Some(gpu) = self.backend.gpu()
            && let Err(error) = gpu.driver.bind_thread()
        {
            tracing::debug!("cannot reach the GPU to free a tensor: {error:#}");
        }
    }
}

pub(super) fn bytes_of(tensor: &Tensor) -> usize {
    tensor.elem_count() * tensor.dtype().size_in_bytes()
}

impl Gpu {
    /// A tensor that holds anything.
    pub(crate) fn allocate(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let count = shape.iter().product::<usize>();
        ensure!(count <= MAX_VALUES, "OUT_OF_MEMORY: a tensor of {shape:?} has more than 2^31 values");
        // The driver refuses to allocate nothing.
        Ok(self.driver.allocate(count.max(1), dtype)?.narrow(0, 0, count)?.reshape(shape)?)
    }

    /// Room for activations.
    pub(crate) fn reals(&self, shape: &[usize]) -> Result<Tensor> {
        self.allocate(shape, self.real)
    }

    /// Room for f32.
    pub(crate) fn floats(&self, shape: &[usize]) -> Result<Tensor> {
        self.allocate(shape, DType::F32)
    }

    pub(crate) fn zeros(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let tensor = self.allocate(shape, dtype)?;
        self.zero(&tensor)?;
        Ok(tensor)
    }

    pub(crate) fn upload(&self, words: &[u32]) -> Result<Tensor> {
        if words.is_empty() {
            return Ok(self.driver.upload(&[0])?.narrow(0, 0, 0)?);
        }
        self.driver.upload(words)
    }

    pub(crate) fn upload_floats(&self, values: &[f32], shape: &[usize]) -> Result<Tensor> {
        let tensor = self.floats(shape)?;
        self.copy(&self.upload(bytemuck::cast_slice(values))?, &tensor)?;
        Ok(tensor)
    }

    /// Waits for all the work before it.
    pub(crate) fn download(&self, tensor: &Tensor) -> Result<Vec<f32>> {
        ensure!(tensor.dtype() == DType::F32, "only f32 is read from a GPU");
        let mut values = vec![0.0; tensor.elem_count()];
        if !values.is_empty() {
            // SAFETY: the tensor is contiguous, and holds as many f32.
            unsafe { self.driver.download(self.address(tensor)?, &mut values) }?;
        }
        Ok(values)
    }

    pub(crate) fn zero(&self, tensor: &Tensor) -> Result<()> {
        let address = self.address(tensor)?;
        let bytes = bytes_of(tensor);
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: these are the tensor's own bytes.
        self.submit(Cost { kernel: "memset", bytes, flops: 0 }, || unsafe {
            self.driver.zero(address, bytes)
        })
    }

    /// Copies the bytes of one tensor over those of another.
    pub(crate) fn copy(&self, source: &Tensor, target: &Tensor) -> Result<()> {
        let bytes = bytes_of(source);
        ensure!(bytes == bytes_of(target), "cannot copy {:?} to {:?}", source.dims(), target.dims());
        if bytes == 0 {
            return Ok(());
        }
        let source = self.address(source)?;
        let target = self.address(target)?;
        let cost = Cost { kernel: "memcpy", bytes: 2 * bytes, flops: 0 };
        // SAFETY: these are the tensors' own bytes, and no caller copies within one tensor.
        self.submit(cost, || unsafe { self.driver.copy(source, target, bytes) })
    }

    pub(super) fn address(&self, tensor: &Tensor) -> Result<u64> {
        let (storage, layout) = tensor.storage_and_layout();
        match self.driver.base_address(&storage) {
            Some(base) if layout.is_contiguous() => {
                Ok(base + (layout.start_offset() * tensor.dtype().size_in_bytes()) as u64)
            }
            _ => bail!("a kernel needs contiguous tensors on its own device"),
        }
    }
}
