//! A driver for tests, which compiles the kernels with the host's C compiler and runs them there.

use std::{fs, process::Command, sync::Arc};

use candle_core::{CpuStorage, DType, Device, Error, Result, Storage, Tensor, bail};
use half::bf16;
use libloading::Library;

use super::driver::{Driver, Gemm, Launch, Operand, WIDTHS, source};
use crate::Matrix;

/// A pretend GPU.
pub struct Emulator {
    modules: Vec<Library>,
    /// The most values in one tensor, past which it is out of memory.
    largest: usize,
}

#[allow(unsafe_code)]
impl Emulator {
    /// For activations of type `real`.
    pub fn new(real: DType, largest: usize) -> anyhow::Result<Arc<Self>> {
        Self::edited(real, largest, |source| source)
    }

    /// The same, with the kernels' text changed first.
    pub fn edited(real: DType, largest: usize, edit: impl Fn(String) -> String) -> anyhow::Result<Arc<Self>> {
        let folder = tempfile::tempdir()?;
        let compile = |lanes: usize| {
            let (text, library) =
                (folder.path().join("kernels.c"), folder.path().join(format!("{lanes}.so")));
            fs::write(&text, include_str!("emulator.h").to_owned() + &edit(source(real, lanes)))?;
            let flags = ["-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-lm", "-o"];
            let output = Command::new("cc").arg(&text).args(flags).arg(&library).output()?;
            anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            // SAFETY: the library runs nothing when it is loaded.
            Ok(unsafe { Library::new(&library) }?)
        };
        Ok(Arc::new(Self {
            modules: WIDTHS.into_iter().map(compile).collect::<anyhow::Result<_>>()?,
            largest,
        }))
    }
}

#[allow(unsafe_code)]
impl Driver for Emulator {
    fn device(&self) -> &Device {
        &Device::Cpu
    }

    /// Full of NaN, so that a value which a kernel fails to write shows.
    fn allocate(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let count = shape.iter().product();
        if count > self.largest {
            bail!("CUDA_ERROR_OUT_OF_MEMORY");
        }
        Tensor::from_vec(vec![f32::NAN; count], shape, &Device::Cpu)?.to_dtype(dtype)
    }

    fn upload(&self, words: &[u32]) -> Result<Tensor> {
        Tensor::from_slice(words, words.len(), &Device::Cpu)
    }

    fn base_address(&self, storage: &Storage) -> Option<u64> {
        match storage {
            Storage::Cpu(CpuStorage::F32(values)) => Some(values.as_ptr() as u64),
            Storage::Cpu(CpuStorage::BF16(values)) => Some(values.as_ptr() as u64),
            Storage::Cpu(CpuStorage::U32(values)) => Some(values.as_ptr() as u64),
            _ => None,
        }
    }

    unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        type Entry = unsafe extern "C" fn(*const u64, usize) -> i32;
        // SAFETY: every kernel's entry has this type, and the caller vouches for the arguments.
        let fits = unsafe {
            let entry = self.modules[launch.module].get::<Entry>(launch.kernel).map_err(Error::wrap)?;
            entry(launch.arguments.as_ptr(), launch.size)
        };
        if fits == 0 {
            bail!("{} was given the wrong number of arguments", launch.kernel);
        }
        Ok(())
    }

    /// As the BLAS defines it, with cuBLAS's conditions on the leading dimensions.
    unsafe fn multiply(&self, &Gemm { m, n, k, batches, a, b, c, adds }: &Gemm) -> Result<()> {
        let fits = |matrix: Operand, rows, columns| {
            matrix.leading >= usize::max(1, if matrix.is_transposed { columns } else { rows })
        };
        if !(fits(a, m, k) && fits(b, k, n) && fits(c, m, n) && a.dtype == b.dtype) {
            bail!("CUBLAS_STATUS_INVALID_VALUE");
        }
        let address = |matrix: Operand, batch: usize, row: usize, column: usize| {
            let (row, column) = if matrix.is_transposed { (column, row) } else { (row, column) };
            let index = batch * matrix.stride + column * matrix.leading + row;
            matrix.address as usize + index * matrix.dtype.size_in_bytes()
        };
        // SAFETY: the caller vouches that the matrices lie within their tensors.
        let read = |matrix: Operand, batch, row, column| unsafe {
            match matrix.dtype {
                DType::BF16 => (*(address(matrix, batch, row, column) as *const bf16)).to_f32(),
                _ => *(address(matrix, batch, row, column) as *const f32),
            }
        };
        let gather = |matrix, rows: usize, columns: usize| -> Vec<Vec<f32>> {
            let one = |batch| {
                (0..rows * columns).map(|at| read(matrix, batch, at / columns, at % columns)).collect()
            };
            (0..batches).map(one).collect()
        };
        let products: Vec<_> = (gather(a, m, k).iter().zip(gather(b, k, n)))
            .map(|(a, b)| if k == 0 { vec![0.0; m * n] } else { Matrix::new(a, k).times(Matrix::new(&b, n)) })
            .collect();
        for (at, product) in products.into_iter().flatten().enumerate() {
            let (batch, row, column) = (at / (m * n), at / n % m, at % n);
            let sum = if adds { read(c, batch, row, column) + product } else { product };
            // SAFETY: as above.
            unsafe {
                match c.dtype {
                    DType::BF16 => *(address(c, batch, row, column) as *mut bf16) = bf16::from_f32(sum),
                    _ => *(address(c, batch, row, column) as *mut f32) = sum,
                }
            }
        }
        Ok(())
    }
}
