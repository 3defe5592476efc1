//! Sums between GPUs.

use std::mem::ManuallyDrop;

use anyhow::{Context, Result, anyhow};
use candle_core::{
    CudaDevice, CudaStorage, Device, Storage, Tensor,
    cuda::cudarc::nccl::{Comm, Id, ReduceOp, result::NcclError},
    op::BackpropOp,
};

/// Some GPUs that sum together. It is never torn down, which could hang on a dead peer: the process exits.
pub struct Ring {
    comm: ManuallyDrop<Comm>,
    device: CudaDevice,
}

fn explain(error: NcclError) -> anyhow::Error {
    anyhow!("NCCL answers {:?}; NCCL_DEBUG=WARN says more", error.0)
}

impl Ring {
    /// Made by rank 0, and given to every rank.
    pub fn new_id() -> Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(Id::new().map_err(explain)?.internal()).to_vec())
    }

    /// Returns when every rank has joined.
    pub fn join(device: &Device, id: &[u8], rank: usize, ranks: usize) -> Result<Self> {
        let id = Id::uninit(bytemuck::cast_slice(id).try_into().context("NCCL's id has the wrong length")?);
        let device = device.as_cuda_device()?.clone();
        device.cuda_stream().context().bind_to_thread()?;
        Ok(Self {
            comm: ManuallyDrop::new(Comm::from_rank(device.cuda_stream(), rank, ranks, id).map_err(explain)?),
            device,
        })
    }

    /// Queues the sum of every rank's contiguous f32 tensor on the computing stream.
    pub fn sum(&self, own: &Tensor) -> Result<Tensor> {
        let (storage, layout) = own.storage_and_layout();
        let (Storage::Cuda(storage), Some((start, end))) = (&*storage, layout.contiguous_offsets()) else {
            anyhow::bail!("NCCL needs a contiguous tensor on the GPU")
        };
        let mut sum = self.device.alloc_zeros::<f32>(end - start)?;
        self.comm
            .all_reduce(&storage.as_cuda_slice::<f32>()?.slice(start..end), &mut sum, &ReduceOp::Sum)
            .map_err(explain)?;
        let storage = Storage::Cuda(CudaStorage::wrap_cuda_slice(sum, self.device.clone()));
        Ok(Tensor::from_storage(storage, own.shape(), BackpropOp::none(), false))
    }
}
