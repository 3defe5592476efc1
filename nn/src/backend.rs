//! Where operations run, and in which form.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use rayon::prelude::*;

use crate::{OpKind, Tape, Value, device::if_out_of_memory, gpu::Gpu, host};

/// A device, and the form of the operations on it.
#[derive(Clone, Copy)]
pub enum Backend {
    /// Fused forms, on the CPU.
    Cpu,
    /// Reference forms, on the CPU.
    Reference,
    /// Kernels, or the reference forms of the operations whose kernels failed their check.
    Gpu(&'static Gpu),
}

/// How many items make a batch for inference.
#[derive(Clone, Copy)]
pub struct BatchSizes {
    /// Small enough to stay in the cache.
    pub cpu: usize,
    /// Large enough to fill the device.
    pub gpu: usize,
}

impl Backend {
    /// The GPU, if it is one.
    pub fn gpu(self) -> Option<&'static Gpu> {
        match self {
            Self::Gpu(gpu) => Some(gpu),
            Self::Cpu | Self::Reference => None,
        }
    }

    /// The GPU, if it runs this operation as kernels.
    pub(crate) fn kernels_for(self, kind: OpKind) -> Option<&'static Gpu> {
        self.gpu().filter(|gpu| gpu.trusts(kind))
    }

    /// The same device, with reference forms in f32.
    pub fn with_reference_forms(self) -> Self {
        match self {
            Self::Gpu(gpu) => Self::Gpu(gpu.without_kernels()),
            Self::Cpu | Self::Reference => Self::Reference,
        }
    }

    /// Where its tensors live.
    pub fn device(self) -> &'static Device {
        self.gpu().map_or(&Device::Cpu, Gpu::device)
    }

    /// The type of activations.
    pub fn real(self) -> DType {
        self.gpu().map_or(DType::F32, Gpu::real)
    }

    /// Waits until the device has done all that it was asked to.
    pub fn synchronise(self) -> Result<()> {
        Ok(self.device().synchronize()?)
    }

    /// An f32 tensor on the device.
    pub fn tensor(self, values: Vec<f32>, shape: &[usize]) -> Result<Tensor> {
        ensure!(
            values.len() == shape.iter().product::<usize>(),
            "{} values do not fill {shape:?}",
            values.len()
        );
        match self.gpu() {
            Some(gpu) => gpu.upload_floats(&values, shape),
            None => Ok(host::tensor(values, shape)?),
        }
    }

    /// An f32 tensor of zeros.
    pub fn zeros(self, shape: &[usize]) -> Result<Tensor> {
        match self.gpu() {
            Some(gpu) => gpu.zeros(shape, DType::F32),
            None => Ok(Tensor::zeros(shape, DType::F32, &Device::Cpu)?),
        }
    }

    /// The values of an f32 tensor. On a GPU this waits for all the work before it.
    pub fn read(self, tensor: &Tensor) -> Result<Vec<f32>> {
        match self.gpu() {
            Some(gpu) => gpu.download(tensor),
            None => Ok(tensor.flatten_all()?.to_vec1()?),
        }
    }

    /// Overwrites `target`, and so every clone of it, with another tensor of its size and type.
    pub fn assign(self, target: &Tensor, source: &Tensor) -> Result<()> {
        ensure!(target.dims() == source.dims(), "cannot assign {:?} to {:?}", source.dims(), target.dims());
        let source = source.contiguous()?;
        if let Some(gpu) = self.gpu() {
            return gpu.copy(&source, target);
        }
        Ok(host::write(target, |target| host::read([&source], |[source]| target.copy_from_slice(&source)))?)
    }

    /// The rows of some f32 matrices of one width, back to back.
    pub fn concatenate(self, parts: &[Tensor]) -> Result<Tensor> {
        let (Some(gpu), [first, _, ..]) = (self.gpu(), parts) else { return Ok(Tensor::cat(parts, 0)?) };
        let rows = parts.iter().map(|part| part.dim(0)).sum::<candle_core::Result<_>>()?;
        let whole = gpu.floats(&[rows, first.dim(1)?])?;
        let mut start = 0;
        for part in parts {
            gpu.copy(part, &whole.narrow(0, start, part.dim(0)?)?)?;
            start += part.dim(0)?;
        }
        Ok(whole)
    }

    /// The output of a forward pass on weights that no longer change.
    pub fn infer(self, forward: impl FnOnce(&Tape) -> Result<Value> + Send) -> Result<Vec<f32>> {
        self.infer_with(|tape| forward(tape)?.to_vec())
    }

    /// The same for a pass that reads its own outputs.
    pub fn infer_with<T: Send>(self, forward: impl FnOnce(&Tape) -> Result<T> + Send) -> Result<T> {
        let run = || forward(&Tape::frozen(self));
        match self.gpu() {
            Some(gpu) => gpu.in_turn(run).map_err(if_out_of_memory("use --device cpu")),
            None => run(),
        }
    }

    /// Maps batches of items on every core, and joins the results in order.
    pub fn in_batches<Item: Sync, T: Send>(
        self,
        items: &[Item],
        sizes: BatchSizes,
        map: impl Fn(&[Item]) -> Result<Vec<T>> + Send + Sync,
    ) -> Result<Vec<T>> {
        let size = if self.gpu().is_some() { sizes.gpu } else { sizes.cpu };
        let batches = items.par_chunks(size).map(map).collect::<Result<Vec<_>>>()?;
        Ok(batches.into_iter().flatten().collect())
    }
}
