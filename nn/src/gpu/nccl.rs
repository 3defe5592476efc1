//! Sums between GPUs.
#![allow(unsafe_code)]

use std::{
    ptr,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::{
    DType, Tensor,
    cuda::cudarc::{
        driver::CudaStream,
        nccl::{
            result::{self, NcclError},
            sys,
        },
    },
};

use super::{AllReduce, Gpu};

/// CUDA clamps this to its highest priority.
const HIGHEST_PRIORITY: i32 = -100;

/// Some GPUs that sum together. It is never torn down, which could hang on a dead peer: the process exits.
pub struct NcclTeam {
    gpu: &'static Gpu,
    communicator: Mutex<Communicator>,
    compute: Arc<CudaStream>,
    /// The sums run here, beside the backward pass.
    sums: Arc<CudaStream>,
}

struct Communicator(sys::ncclComm_t);

// SAFETY: NCCL lets any thread use a communicator, so long as only one does at a time.
unsafe impl Send for Communicator {}

fn explain(error: NcclError) -> anyhow::Error {
    anyhow!("NCCL answers {:?}; NCCL_DEBUG=WARN says more", error.0)
}

impl NcclTeam {
    /// Made by rank 0, and given to every rank.
    pub fn new_id() -> Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(&result::get_uniqueid().map_err(explain)?.internal).to_vec())
    }

    /// Returns when every rank has joined.
    pub fn join(gpu: &'static Gpu, id: &[u8], rank: usize, ranks: usize) -> Result<Self> {
        let internal = bytemuck::cast_slice(id).try_into().context("NCCL's id has the wrong length")?;
        let id = sys::ncclUniqueId { internal };
        let compute = gpu.device().as_cuda_device()?.cuda_stream();
        // Otherwise a sum would wait for a gap between the backward pass's kernels, which fill the GPU.
        let sums = compute.context().new_stream_with_priority(HIGHEST_PRIORITY)?;
        let mut communicator = ptr::null_mut();
        // SAFETY: making the stream has bound the context, and the call only writes the handle.
        unsafe { result::comm_init_rank(&mut communicator, ranks.try_into()?, id, rank.try_into()?) }
            .map_err(explain)?;
        Ok(Self { gpu, communicator: Mutex::new(Communicator(communicator)), compute, sums })
    }
}

impl AllReduce for NcclTeam {
    fn start(&self, values: &Tensor) -> Result<()> {
        ensure!(values.dtype() == DType::F32, "only f32 is summed between GPUs");
        let address = self.gpu.address(values)?;
        self.sums.join(&self.compute)?;
        let communicator = self.communicator.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the values are contiguous f32. They are freed on the computing stream, which `finish` makes
        // wait for this sum.
        let queued = unsafe {
            result::all_reduce(
                address as _,
                address as _,
                values.elem_count(),
                sys::ncclDataType_t::ncclFloat32,
                sys::ncclRedOp_t::ncclSum,
                communicator.0,
                self.sums.cu_stream().cast(),
            )
        };
        queued.map(drop).map_err(explain)
    }

    fn finish(&self) -> Result<()> {
        Ok(self.compute.join(&self.sums)?)
    }
}
