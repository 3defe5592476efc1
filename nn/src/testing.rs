//! What this crate's tests share.

use std::sync::LazyLock;

use candle_core::DType;

use crate::{
    Backend, OpKind,
    gpu::{Gpu, emulator::Emulator},
};

/// A GPU whose kernels run on the host, all trusted without a check.
fn emulated(real: DType) -> Backend {
    Backend::Gpu(Gpu::new(Emulator::new(real, usize::MAX).unwrap(), real, OpKind::ALL.into()).unwrap())
}

pub static EMULATED_F32: LazyLock<Backend> = LazyLock::new(|| emulated(DType::F32));
pub static EMULATED_BF16: LazyLock<Backend> = LazyLock::new(|| emulated(DType::BF16));

/// Each value within 2e-4 of the largest.
#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert!(largest > 0.0, "{what} is all zeros");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= 2e-4 * largest, "{what}[{index}]: {found} for {expected}");
    }
}
