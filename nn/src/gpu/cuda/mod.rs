//! NVIDIA's driver, NVRTC and cuBLAS.
#![allow(unsafe_code)]

use std::{
    collections::{HashMap, hash_map::Entry},
    ptr,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, anyhow};
use candle_core::{
    CudaDevice, CudaStorage, DType, Device, Storage, Tensor,
    cuda::{
        CudaStorageSlice,
        cudarc::{
            cublas::{self, sys as blas},
            driver::{
                self, CudaContext, CudaFunction, CudaModule, CudaStream, DevicePtr, LaunchConfig,
                PushKernelArg,
                sys::{CUevent_flags, CUmemPool_attribute},
            },
            nvrtc::{self, CompileError, CompileOptions, Ptx},
        },
    },
    op::BackpropOp,
};

use super::driver::{Argument, Driver, Gemm, Lanes, Launch, Operand, Stopwatch, source};
use crate::device::Library;

/// The kernels use nothing of a later capability, and the driver compiles this one's PTX for any later GPU.
const NEWEST_CAPABILITY: i32 = 90;

/// How many GPUs there are, or why there is none.
pub fn count() -> Result<usize, String> {
    match CudaContext::device_count() {
        Ok(0) => Err("the driver sees no device".into()),
        Ok(count) => Ok(count as usize),
        Err(error) => Err(format!("the driver answers {:?}", error.0)),
    }
}

/// Each library that was loaded.
pub fn libraries() -> Vec<Library> {
    #[derive(Default)]
    struct Version {
        major: i32,
        minor: i32,
    }

    let mut driver_number = 0;
    let mut nvrtc = Version::default();
    let mut cublas = Version::default();
    // SAFETY: each call only writes the integers that it is given.
    unsafe {
        driver::sys::cuDriverGetVersion(&mut driver_number);
        nvrtc::sys::nvrtcVersion(&mut nvrtc.major, &mut nvrtc.minor);
        blas::cublasGetProperty(blas::libraryPropertyType::MAJOR_VERSION, &mut cublas.major);
        blas::cublasGetProperty(blas::libraryPropertyType::MINOR_VERSION, &mut cublas.minor);
    }
    let driver = Version { major: driver_number / 1000, minor: driver_number % 1000 / 10 };
    let library = |name, Version { major, minor }| Library {
        name,
        version: (major > 0).then(|| format!("{major}.{minor}")),
    };
    vec![library("driver", driver), library("NVRTC", nvrtc), library("cuBLAS", cublas)]
}

/// The kernels as PTX for a capability such as 90.
fn compile(real: DType, lanes: Lanes, capability: i32) -> Result<Ptx> {
    let options = vec![format!("--gpu-architecture=compute_{capability}"), "--std=c++17".into()];
    let compiled =
        nvrtc::compile_ptx_with_opts(source(real, lanes), CompileOptions { options, ..Default::default() });
    compiled.map_err(|error| match error {
        CompileError::CompileError { log, .. } => anyhow!("NVRTC: {}", log.to_string_lossy()),
        error => anyhow!("NVRTC: {error}"),
    })
}

fn configure_memory_pool(context: &CudaContext) -> Result<()> {
    // Otherwise the pool gives its memory back at the end of every step.
    let mut release_threshold = u64::MAX;
    // Otherwise an upload may be given memory that queued kernels have yet to free, and wait for them.
    let mut allow_internal_dependencies = 0_i32;
    let attributes = [
        (
            CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
            ptr::from_mut(&mut release_threshold).cast(),
        ),
        (
            CUmemPool_attribute::CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES,
            ptr::from_mut(&mut allow_internal_dependencies).cast(),
        ),
    ];
    // SAFETY: the device is open, and each value has its attribute's type.
    unsafe {
        let pool = driver::result::device::get_default_mem_pool(context.cu_device())?;
        for (attribute, value) in attributes {
            driver::sys::cuMemPoolSetAttribute(pool, attribute, value).result()?;
        }
    }
    Ok(())
}

/// One GPU.
pub struct Cuda {
    device: Device,
    cuda: CudaDevice,
    /// All computing is queued on this, whichever thread asks for it.
    compute: Arc<CudaStream>,
    uploads: Arc<CudaStream>,
    modules: HashMap<Lanes, Arc<CudaModule>>,
    functions: Mutex<HashMap<(Lanes, &'static str), CudaFunction>>,
    capability: i32,
}

impl Cuda {
    /// With no kernels yet.
    pub fn open(ordinal: usize) -> Result<Self> {
        let cuda = CudaDevice::new_with_stream(ordinal)?;
        let compute = cuda.cuda_stream();
        let context = compute.context().clone();
        // SAFETY: `upload` waits for its own stream and then hands the memory over, and NCCL's stream is
        // ordered by events of its own.
        unsafe { cuda.disable_event_tracking() };
        if context.has_async_alloc() {
            configure_memory_pool(&context)?;
        }
        // Otherwise cuBLAS may add the parts of a long bf16 product in bf16.
        let mode = blas::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the handle is open.
        unsafe { blas::cublasSetMathMode(*cuda.cublas_handle().handle(), mode) }.result()?;
        let (major, minor) = context.compute_capability()?;
        Ok(Self {
            device: Device::Cuda(cuda.clone()),
            cuda,
            compute,
            uploads: context.new_stream()?,
            modules: HashMap::new(),
            functions: Mutex::default(),
            capability: 10 * major + minor,
        })
    }

    /// Such as 90.
    pub fn capability(&self) -> i32 {
        self.capability
    }

    /// Compiles the kernels for this device.
    pub fn load_kernels(&mut self, real: DType) -> Result<()> {
        for lanes in Lanes::BOTH {
            let ptx = compile(real, lanes, self.capability.min(NEWEST_CAPABILITY))?;
            self.modules.insert(lanes, self.compute.context().load_module(ptx)?);
        }
        Ok(())
    }

    /// Its name, capability and memory.
    pub fn describe(&self) -> Result<String> {
        let context = self.compute.context();
        let capability = format!("{}.{}", self.capability / 10, self.capability % 10);
        Ok(format!("{}, capability {capability}, {} GiB", context.name()?, context.total_mem()? >> 30))
    }
}

impl Operand {
    fn operation(self) -> blas::cublasOperation_t {
        if self.is_transposed {
            blas::cublasOperation_t::CUBLAS_OP_T
        } else {
            blas::cublasOperation_t::CUBLAS_OP_N
        }
    }

    fn data_type(self) -> blas::cudaDataType_t {
        if self.dtype == DType::BF16 {
            blas::cudaDataType_t::CUDA_R_16BF
        } else {
            blas::cudaDataType_t::CUDA_R_32F
        }
    }
}

impl Driver for Cuda {
    fn device(&self) -> &Device {
        &self.device
    }

    fn bind_thread(&self) -> Result<()> {
        Ok(self.compute.context().bind_to_thread()?)
    }

    fn allocate(&self, count: usize, dtype: DType) -> Result<Tensor> {
        // SAFETY: any bits are a float, and they stay on the device.
        Ok(unsafe { Tensor::empty(count, dtype, &self.device) }?)
    }

    fn upload(&self, words: &[u32]) -> Result<Tensor> {
        let uploaded = self.uploads.clone_htod(words)?;
        self.uploads.synchronize()?;
        // SAFETY: the copy is complete. The computing stream takes the memory over, so that it is freed
        // only after the kernels that read it.
        let slice = unsafe { self.compute.upgrade_device_ptr::<u32>(uploaded.leak(), words.len()) };
        let storage = Storage::Cuda(CudaStorage::wrap_cuda_slice(slice, self.cuda.clone()));
        Ok(Tensor::from_storage(storage, words.len(), BackpropOp::none(), false))
    }

    fn base_address(&self, storage: &Storage) -> Option<u64> {
        let Storage::Cuda(storage) = storage else { return None };
        match &storage.slice {
            CudaStorageSlice::F32(values) => Some(values.device_ptr(&self.compute).0),
            CudaStorageSlice::BF16(values) => Some(values.device_ptr(&self.compute).0),
            CudaStorageSlice::U32(values) => Some(values.device_ptr(&self.compute).0),
            _ => None,
        }
    }

    fn timed(&self, queue: &mut dyn FnMut() -> Result<()>) -> Result<Option<Stopwatch>> {
        let start = self.compute.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?;
        queue()?;
        let end = self.compute.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?;
        Ok(Some(Box::new(move || Ok(1e-3 * f64::from(start.elapsed_ms(&end)?)))))
    }

    unsafe fn download(&self, address: u64, values: &mut [f32]) -> Result<()> {
        self.bind_thread()?;
        // SAFETY: the caller vouches for the source, and the target is borrowed until the copy is complete.
        unsafe { driver::result::memcpy_dtoh_async(values, address, self.compute.cu_stream()) }?;
        Ok(self.compute.synchronize()?)
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        self.bind_thread()?;
        // SAFETY: the caller vouches for the bytes.
        Ok(unsafe { driver::result::memset_d8_async(address, 0, bytes, self.compute.cu_stream()) }?)
    }

    unsafe fn copy(&self, source: u64, target: u64, bytes: usize) -> Result<()> {
        self.bind_thread()?;
        // SAFETY: the caller vouches for both ranges.
        Ok(unsafe { driver::result::memcpy_dtod_async(target, source, bytes, self.compute.cu_stream()) }?)
    }

    unsafe fn launch(
        &self,
        &Launch { kernel, lanes, blocks, threads, arguments }: &Launch<'_>,
    ) -> Result<()> {
        let mut functions = self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        let function = match functions.entry((lanes, kernel)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let module = self.modules.get(&lanes).context("the kernels are not loaded")?;
                self.bind_thread()?;
                new.insert(module.load_function(kernel)?)
            }
        };
        let mut builder = self.compute.launch_builder(function);
        for argument in arguments {
            match argument {
                Argument::Input(address) | Argument::Output(address) => builder.arg(address),
                Argument::Whole(value) => builder.arg(value),
                Argument::Float(value) => builder.arg(value),
            };
        }
        let config =
            LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the caller vouches for the arguments.
        unsafe { builder.launch(config) }.with_context(|| format!("cannot launch {kernel}"))?;
        Ok(())
    }

    #[rustfmt::skip]
    unsafe fn multiply(&self, &Gemm { m, n, k, batches, a, b, c, accumulates }: &Gemm) -> Result<()> {
        let handle = *self.cuda.cublas_handle().handle();
        let alpha = 1.0_f32;
        let beta = f32::from(accumulates);
        let compute_type = blas::cublasComputeType_t::CUBLAS_COMPUTE_32F;
        let algorithm = blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT;
        self.bind_thread()?;
        // SAFETY: `alpha` and `beta` are f32 as the compute type asks, and the caller vouches for the matrices.
        let queued = unsafe {
            if batches == 1 {
                cublas::result::gemm_ex(
                    handle, a.operation(), b.operation(), m as i32, n as i32, k as i32,
                    ptr::from_ref(&alpha).cast(),
                    a.address as _, a.data_type(), a.leading as i32,
                    b.address as _, b.data_type(), b.leading as i32,
                    ptr::from_ref(&beta).cast(),
                    c.address as _, c.data_type(), c.leading as i32,
                    compute_type, algorithm,
                )
            } else {
                cublas::result::gemm_strided_batched_ex(
                    handle, a.operation(), b.operation(), m as i32, n as i32, k as i32,
                    ptr::from_ref(&alpha).cast(),
                    a.address as _, a.data_type(), a.leading as i32, a.stride as i64,
                    b.address as _, b.data_type(), b.leading as i32, b.stride as i64,
                    ptr::from_ref(&beta).cast(),
                    c.address as _, c.data_type(), c.leading as i32, c.stride as i64,
                    batches as i32, compute_type, algorithm,
                )
            }
        };
        Ok(queued?)
    }
}

#[cfg(test)]
mod tests;
