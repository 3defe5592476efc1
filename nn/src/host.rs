//! Tensors on the CPU as plain slices.

use std::{cell::Cell, ops::Deref};

use candle_core::{CpuStorage, Device, InplaceOp1, Layout, Result, Shape, Storage, Tensor, bail};

/// The shape and values of a contiguous `f32` tensor.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub shape: &'a [usize],
    /// Row-major.
    pub values: &'a [f32],
}

impl View<'_> {
    /// The size of the last dimension.
    pub fn width(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The product of the other dimensions.
    pub fn rows(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }
}

impl Deref for View<'_> {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.values
    }
}

/// Calls `body` with the tensors' values.
pub(crate) fn read<const N: usize, T>(
    tensors: [&Tensor; N],
    body: impl FnOnce([View<'_>; N]) -> T,
) -> Result<T> {
    let guards = tensors.map(Tensor::storage_and_layout);
    let mut views = [View { shape: &[], values: &[] }; N];
    for (view, (storage, layout)) in views.iter_mut().zip(&guards) {
        let Storage::Cpu(storage) = &**storage else { bail!("a CPU form needs tensors on the CPU") };
        let Some((start, end)) = layout.contiguous_offsets() else {
            bail!("a CPU form needs contiguous tensors")
        };
        *view = View { shape: layout.dims(), values: &storage.as_slice()?[start..end] };
    }
    Ok(body(views))
}

/// Calls `body` with the tensor's values, to change in place. Every clone of the tensor sees the change.
pub(crate) fn write(tensor: &Tensor, body: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<()> {
    struct Once<F>(Cell<Option<F>>);

    impl<F: FnOnce(&mut [f32]) -> Result<()>> InplaceOp1 for Once<F> {
        fn name(&self) -> &'static str {
            "write"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
            match (storage, layout.contiguous_offsets(), self.0.take()) {
                (CpuStorage::F32(values), Some((start, end)), Some(body)) => body(&mut values[start..end]),
                _ => bail!("only a contiguous f32 tensor can be changed in place"),
            }
        }
    }

    tensor.inplace_op1(&Once(Cell::new(Some(body))))
}

/// A CPU tensor that takes over `values` without copying them.
pub(crate) fn tensor(values: Vec<f32>, shape: impl Into<Shape>) -> Result<Tensor> {
    Tensor::from_vec(values, shape.into(), &Device::Cpu)
}
