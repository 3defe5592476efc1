//! NVIDIA's driver, NVRTC and cuBLAS. This is the only code that needs a GPU to run.
#![allow(unsafe_code)]

use std::{
    collections::HashMap,
    ptr,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::anyhow;
use candle_core::{
    CudaDevice, CudaStorage, DType, Device, Result, Storage, Tensor,
    cuda::{
        CudaStorageSlice, WrapErr,
        cudarc::{
            cublas::{self, sys as blas},
            driver::{
                self, CudaContext, CudaFunction, CudaModule, CudaStream, DevicePtr, LaunchConfig,
                PushKernelArg,
            },
            nvrtc::{self, CompileError, CompileOptions, Ptx},
        },
    },
    op::BackpropOp,
};

use super::driver::{Driver, Gemm, Launch, Operand, WIDTHS, source};

/// Threads in a block.
const BLOCK: u32 = 256;
/// The kernels use nothing of a later capability, and the driver compiles this one's PTX for any later GPU.
const NEWEST: i32 = 90;

/// How many GPUs there are, or why there is none.
pub fn count() -> std::result::Result<usize, String> {
    match CudaContext::device_count() {
        Ok(0) => Err("the driver sees no device".into()),
        Ok(count) => Ok(count as usize),
        Err(error) => Err(format!("the driver answers {:?}", error.0)),
    }
}

/// Each library that was loaded, with its version if it tells.
pub fn libraries() -> Vec<(&'static str, Option<String>)> {
    let (mut of_driver, mut of_nvrtc, mut of_blas) = (0, [0; 2], [0; 2]);
    // SAFETY: each call only writes the integers that it is given.
    unsafe {
        driver::sys::cuDriverGetVersion(&mut of_driver);
        nvrtc::sys::nvrtcVersion(&mut of_nvrtc[0], &mut of_nvrtc[1]);
        blas::cublasGetProperty(blas::libraryPropertyType::MAJOR_VERSION, &mut of_blas[0]);
        blas::cublasGetProperty(blas::libraryPropertyType::MINOR_VERSION, &mut of_blas[1]);
    }
    let versions =
        [("driver", [of_driver / 1000, of_driver % 1000 / 10]), ("NVRTC", of_nvrtc), ("cuBLAS", of_blas)];
    versions.map(|(name, [major, minor])| (name, (major > 0).then(|| format!("{major}.{minor}")))).into()
}

/// The kernels as PTX for a capability such as 90.
pub fn compile(real: DType, lanes: usize, capability: i32) -> anyhow::Result<Ptx> {
    let options = vec![format!("--gpu-architecture=compute_{capability}")];
    let compiled =
        nvrtc::compile_ptx_with_opts(source(real, lanes), CompileOptions { options, ..Default::default() });
    compiled.map_err(|error| match error {
        CompileError::CompileError { log, .. } => anyhow!("NVRTC: {}", log.to_string_lossy()),
        error => anyhow!("NVRTC: {error}"),
    })
}

/// One GPU.
pub struct Cuda {
    device: Device,
    cuda: CudaDevice,
    /// All computing is queued on the first, whichever thread asks for it. The second only uploads.
    streams: [Arc<CudaStream>; 2],
    modules: Vec<Arc<CudaModule>>,
    functions: Mutex<HashMap<(usize, &'static str), CudaFunction>>,
    /// Such as 90.
    pub capability: i32,
}

impl Cuda {
    /// With no kernels yet.
    pub fn open(ordinal: usize) -> anyhow::Result<Self> {
        let cuda = CudaDevice::new_with_stream(ordinal)?;
        let context = cuda.cuda_stream().context().clone();
        // SAFETY: `upload` waits for its own stream and hands the memory to the other, so no tensor is on two.
        unsafe { cuda.disable_event_tracking() };
        if context.has_async_alloc() {
            // Otherwise the pool gives its memory back at the end of every step.
            let (threshold, mut all) =
                (driver::sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
            // SAFETY: the device is open, and this attribute is a u64.
            unsafe {
                let pool = driver::result::device::get_default_mem_pool(context.cu_device())?;
                driver::sys::cuMemPoolSetAttribute(pool, threshold, ptr::from_mut(&mut all).cast())
                    .result()?;
            }
        }
        let (major, minor) = context.compute_capability()?;
        Ok(Self {
            device: Device::Cuda(cuda.clone()),
            streams: [cuda.cuda_stream(), context.new_stream()?],
            cuda,
            modules: Vec::new(),
            functions: Mutex::default(),
            capability: 10 * major + minor,
        })
    }

    /// Compiles the kernels for this device.
    pub fn load(&mut self, real: DType) -> anyhow::Result<()> {
        let load = |lanes| {
            Ok(self.streams[0].context().load_module(compile(real, lanes, self.capability.min(NEWEST))?)?)
        };
        self.modules = WIDTHS.into_iter().map(load).collect::<anyhow::Result<_>>()?;
        Ok(())
    }

    /// Its name, capability and memory.
    pub fn describe(&self) -> anyhow::Result<String> {
        let (context, (major, minor)) =
            (self.streams[0].context(), (self.capability / 10, self.capability % 10));
        Ok(format!("{}, capability {major}.{minor}, {} GiB", context.name()?, context.total_mem()? >> 30))
    }
}

impl Driver for Cuda {
    fn device(&self) -> &Device {
        &self.device
    }

    fn allocate(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        // SAFETY: any bits are a float, and they stay on the device.
        unsafe { Tensor::empty(shape, dtype, &self.device) }
    }

    fn upload(&self, words: &[u32]) -> Result<Tensor> {
        let uploaded = self.streams[1].clone_htod(words).w()?;
        self.streams[1].synchronize().w()?;
        // SAFETY: the copy is complete. The computing stream takes the memory over, so that it is freed
        // only after the kernels that read it.
        let slice = unsafe { self.streams[0].upgrade_device_ptr::<u32>(uploaded.leak(), words.len()) };
        let storage = Storage::Cuda(CudaStorage::wrap_cuda_slice(slice, self.cuda.clone()));
        Ok(Tensor::from_storage(storage, words.len(), BackpropOp::none(), false))
    }

    fn base_address(&self, storage: &Storage) -> Option<u64> {
        let Storage::Cuda(storage) = storage else { return None };
        match &storage.slice {
            CudaStorageSlice::F32(values) => Some(values.device_ptr(&self.streams[0]).0),
            CudaStorageSlice::BF16(values) => Some(values.device_ptr(&self.streams[0]).0),
            CudaStorageSlice::U32(values) => Some(values.device_ptr(&self.streams[0]).0),
            _ => None,
        }
    }

    unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        let Some(module) = self.modules.get(launch.module) else {
            candle_core::bail!("the kernels are not loaded")
        };
        let (mut functions, key) =
            (self.functions.lock().unwrap_or_else(PoisonError::into_inner), (launch.module, launch.kernel));
        let function = match functions.entry(key) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(new) => {
                new.insert(module.load_function(launch.kernel).w()?)
            }
        };
        let blocks = (launch.threads as u32).div_ceil(BLOCK);
        let config = LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (BLOCK, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the driver copies the kernel's one struct from the head of the array; the caller vouches for it.
        unsafe { self.streams[0].launch_builder(function).arg(&launch.arguments).launch(config) }
            .w()
            .map(drop)
    }

    unsafe fn multiply(&self, &Gemm { m, n, k, batches, a, b, c, adds }: &Gemm) -> Result<()> {
        use blas::{cublasOperation_t::*, cudaDataType_t::*};
        let operation = |matrix: Operand| if matrix.is_transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
        let kind = |matrix: Operand| if matrix.dtype == DType::BF16 { CUDA_R_16BF } else { CUDA_R_32F };
        let (alpha, beta) = (1.0_f32, f32::from(adds));
        self.streams[0].context().bind_to_thread().w()?;
        // SAFETY: the factors are f32 as the compute type asks, and the caller vouches for the matrices.
        #[rustfmt::skip]
        let queued = unsafe {
            cublas::result::gemm_strided_batched_ex(
                *self.cuda.cublas_handle().handle(), operation(a), operation(b), m as i32, n as i32, k as i32,
                ptr::from_ref(&alpha).cast(),
                a.address as _, kind(a), a.leading as i32, a.stride as i64,
                b.address as _, kind(b), b.leading as i32, b.stride as i64,
                ptr::from_ref(&beta).cast(),
                c.address as _, kind(c), c.leading as i32, c.stride as i64,
                batches as i32, blas::cublasComputeType_t::CUBLAS_COMPUTE_32F, blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        queued.w()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// NVRTC needs no GPU. Neither does ptxas, which turns its output into machine code as the driver would.
    #[test]
    fn every_kernel_compiles_for_ampere_and_hopper_and_stays_in_registers() {
        let folder = tempfile::tempdir().unwrap();
        for capability in [80, 90] {
            for (real, lanes) in
                [DType::F32, DType::BF16].into_iter().flat_map(|real| WIDTHS.map(|n| (real, n)))
            {
                let ptx = compile(real, lanes, capability).unwrap().to_src();
                assert_eq!(ptx.matches(".entry").count(), source(real, lanes).matches("\nKERNEL(").count());
                std::fs::write(folder.path().join("kernels.ptx"), ptx).unwrap();
                let flags = [
                    &format!("-arch=sm_{capability}"),
                    "--warn-on-spills",
                    "--warning-as-error",
                    "kernels.ptx",
                ];
                let status = std::process::Command::new("ptxas").args(flags).current_dir(&folder).status();
                assert!(status.unwrap().success());
            }
        }
    }
}
