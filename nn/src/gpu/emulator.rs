//! A driver for tests, which compiles the kernels with the host's C++ compiler and runs them there.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char, c_void},
    fs,
    process::Command,
    ptr, slice,
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use candle_core::{CpuStorage, DType, Device, Storage, Tensor};
use half::bf16;
use libloading::Library;

use super::driver::{Argument, Driver, Gemm, Lanes, Launch, Operand, source};
use crate::Matrix;

// The two functions that emulator.h exports.
type KernelSignature = unsafe extern "C" fn(name: *const c_char) -> *const c_char;
type KernelLaunch = unsafe extern "C" fn(
    name: *const c_char,
    grid: *const [u32; 3],
    block: *const [u32; 3],
    parameters: *const *const c_void,
) -> *const c_char;

/// A pretend GPU.
pub struct Emulator {
    /// In the order of [`Lanes::BOTH`].
    modules: Vec<Library>,
    /// The most values in one tensor, past which it is out of memory.
    largest: usize,
}

fn compile(text: &str) -> Result<Library> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("kernels.cpp");
    let library = folder.path().join("kernels.so");
    fs::write(&source, [include_str!("emulator.h"), text].concat())?;
    // Fortified longjmp refuses to switch stacks.
    let flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-o"];
    let output = Command::new("c++").arg(&source).args(flags).arg(&library).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    // SAFETY: when it is loaded, the library only lists its kernels.
    Ok(unsafe { Library::new(&library) }?)
}

impl Emulator {
    /// For activations of type `real`, and tensors of at most `largest` values.
    pub fn new(real: DType, largest: usize) -> Result<Arc<Self>> {
        Self::edited(real, largest, |source| source)
    }

    /// The same, with the kernels' text changed first.
    pub fn edited(real: DType, largest: usize, edit: impl Fn(String) -> String) -> Result<Arc<Self>> {
        let modules = Lanes::BOTH.into_iter().map(|lanes| compile(&edit(source(real, lanes))));
        Ok(Arc::new(Self { modules: modules.collect::<Result<_>>()?, largest }))
    }
}

impl Argument {
    /// In a kernel's signature.
    fn letter(&self) -> u8 {
        match self {
            Self::Input(_) => b'r',
            Self::Output(_) => b'w',
            Self::Whole(_) => b'u',
            Self::Float(_) => b'f',
        }
    }

    fn as_ptr(&self) -> *const c_void {
        match self {
            Self::Input(address) | Self::Output(address) => ptr::from_ref(address).cast(),
            Self::Whole(value) => ptr::from_ref(value).cast(),
            Self::Float(value) => ptr::from_ref(value).cast(),
        }
    }
}

/// One matrix of an operand's batch, as the product uses it.
#[derive(Clone, Copy)]
struct Elements {
    operand: Operand,
    batch: usize,
}

impl Elements {
    fn address(self, row: usize, column: usize) -> usize {
        let Operand { address, dtype, is_transposed, leading, stride } = self.operand;
        let index = if is_transposed { row * leading + column } else { column * leading + row };
        address as usize + (self.batch * stride + index) * dtype.size_in_bytes()
    }

    /// # Safety
    /// The element is allocated.
    unsafe fn get(self, row: usize, column: usize) -> f32 {
        let address = self.address(row, column);
        // SAFETY: the caller vouches for it.
        unsafe {
            match self.operand.dtype {
                DType::BF16 => (*(address as *const bf16)).to_f32(),
                _ => *(address as *const f32),
            }
        }
    }

    /// # Safety
    /// The element is allocated.
    unsafe fn set(self, row: usize, column: usize, value: f32) {
        let address = self.address(row, column);
        // SAFETY: the caller vouches for it.
        unsafe {
            match self.operand.dtype {
                DType::BF16 => *(address as *mut bf16) = bf16::from_f32(value),
                _ => *(address as *mut f32) = value,
            }
        }
    }

    /// Row-major.
    ///
    /// # Safety
    /// The elements are allocated.
    unsafe fn to_vec(self, rows: usize, columns: usize) -> Vec<f32> {
        // SAFETY: the caller vouches for them.
        (0..rows * columns).map(|index| unsafe { self.get(index / columns, index % columns) }).collect()
    }
}

impl Driver for Emulator {
    fn device(&self) -> &Device {
        &Device::Cpu
    }

    /// Full of NaN, so that a value which a kernel fails to write shows.
    fn allocate(&self, count: usize, dtype: DType) -> Result<Tensor> {
        ensure!(count <= self.largest, "CUDA_ERROR_OUT_OF_MEMORY");
        Ok(Tensor::from_vec(vec![f32::NAN; count], count, &Device::Cpu)?.to_dtype(dtype)?)
    }

    fn upload(&self, words: &[u32]) -> Result<Tensor> {
        Ok(Tensor::from_slice(words, words.len(), &Device::Cpu)?)
    }

    fn base_address(&self, storage: &Storage) -> Option<u64> {
        match storage {
            Storage::Cpu(CpuStorage::F32(values)) => Some(values.as_ptr() as u64),
            Storage::Cpu(CpuStorage::BF16(values)) => Some(values.as_ptr() as u64),
            Storage::Cpu(CpuStorage::U32(values)) => Some(values.as_ptr() as u64),
            _ => None,
        }
    }

    unsafe fn download(&self, address: u64, values: &mut [f32]) -> Result<()> {
        // SAFETY: the caller vouches for the values.
        values.copy_from_slice(unsafe { slice::from_raw_parts(address as *const f32, values.len()) });
        Ok(())
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the bytes.
        unsafe { ptr::write_bytes(address as *mut u8, 0, bytes) };
        Ok(())
    }

    unsafe fn copy(&self, source: u64, target: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { ptr::copy_nonoverlapping(source as *const u8, target as *mut u8, bytes) };
        Ok(())
    }

    unsafe fn launch(
        &self,
        &Launch { kernel, lanes, blocks, threads, arguments }: &Launch<'_>,
    ) -> Result<()> {
        let module = &self.modules[lanes as usize];
        let name = CString::new(kernel)?;
        let given: Vec<_> = arguments.iter().map(Argument::letter).collect();
        let parameters: Vec<_> = arguments.iter().map(Argument::as_ptr).collect();
        // SAFETY: the functions have these types, and return null or static text. The parameters are of the
        // kernel's types, and the caller vouches for what they point to.
        unsafe {
            let signature = module.get::<KernelSignature>("kernel_signature")?(name.as_ptr());
            ensure!(!signature.is_null(), "there is no kernel called {kernel}");
            let signature = CStr::from_ptr(signature);
            ensure!(
                signature.to_bytes() == given,
                "{kernel} takes {signature:?}, not {}",
                given.escape_ascii()
            );
            let run = module.get::<KernelLaunch>("kernel_launch")?;
            let fault = run(name.as_ptr(), &[blocks, 1, 1], &[threads, 1, 1], parameters.as_ptr());
            if !fault.is_null() {
                bail!("{kernel}: {}", CStr::from_ptr(fault).to_string_lossy());
            }
        }
        Ok(())
    }

    /// As the BLAS defines it, with cuBLAS's conditions on the leading dimensions.
    unsafe fn multiply(&self, &Gemm { m, n, k, batches, a, b, c, accumulates }: &Gemm) -> Result<()> {
        let fits = |matrix: Operand, rows, columns| {
            matrix.leading >= if matrix.is_transposed { columns } else { rows }
        };
        ensure!(
            fits(a, m, k) && fits(b, k, n) && fits(c, m, n) && a.dtype == b.dtype,
            "CUBLAS_STATUS_INVALID_VALUE"
        );
        for batch in 0..batches {
            let [a, b, c] = [a, b, c].map(|operand| Elements { operand, batch });
            // SAFETY: the caller vouches that the matrices lie within their tensors.
            unsafe {
                let product = Matrix::new(&a.to_vec(m, k), k).times(Matrix::new(&b.to_vec(k, n), n));
                for (row, values) in product.chunks_exact(n).enumerate() {
                    for (column, value) in values.iter().enumerate() {
                        let before = if accumulates { c.get(row, column) } else { 0.0 };
                        c.set(row, column, before + value);
                    }
                }
            }
        }
        Ok(())
    }
}
