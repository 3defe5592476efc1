//! A driver that does nothing, so that a full-size step can be counted on any machine.

use anyhow::Result;
use candle_core::{CpuStorage, DType, Device, Storage, Tensor, op::BackpropOp};

use super::driver::{Driver, Gemm, Launch};

/// Its tensors have shapes and no values, so only kernels may be given them.
pub(crate) struct Counter;

fn hollow(storage: CpuStorage, count: usize) -> Tensor {
    Tensor::from_storage(Storage::Cpu(storage), count, BackpropOp::none(), false)
}

#[allow(unsafe_code, reason = "the trait's signatures")]
impl Driver for Counter {
    fn device(&self) -> &Device {
        &Device::Cpu
    }

    fn holds_values(&self) -> bool {
        false
    }

    fn allocate(&self, count: usize, dtype: DType) -> Result<Tensor> {
        let storage = match dtype {
            DType::BF16 => CpuStorage::BF16(Vec::new()),
            _ => CpuStorage::F32(Vec::new()),
        };
        Ok(hollow(storage, count))
    }

    fn upload(&self, words: &[u32]) -> Result<Tensor> {
        Ok(hollow(CpuStorage::U32(Vec::new()), words.len()))
    }

    fn base_address(&self, _: &Storage) -> Option<u64> {
        Some(0)
    }

    unsafe fn download(&self, _: u64, values: &mut [f32]) -> Result<()> {
        values.fill(f32::NAN);
        Ok(())
    }

    unsafe fn zero(&self, _: u64, _: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn copy(&self, _: u64, _: u64, _: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, _: &Launch<'_>) -> Result<()> {
        Ok(())
    }

    unsafe fn multiply(&self, _: &Gemm) -> Result<()> {
        Ok(())
    }
}
