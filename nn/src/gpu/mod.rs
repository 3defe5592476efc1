//! Operations on a GPU: our own kernels, with cuBLAS for the large products.
//!
//! Activations are in the device's `real` type. Weights, their gradients and all sums are f32. Work is queued
//! on one stream, and the host waits only when it reads a result.

pub(crate) mod counter;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub mod driver;
#[cfg(any(test, feature = "emulator"))]
pub mod emulator;
pub(crate) mod flat_gradients;
pub(crate) mod forms;
mod launch;
mod memory;
#[cfg(feature = "nccl")]
pub mod nccl;
mod product;
mod profile;

use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use candle_core::{DType, Device};
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::{driver::Driver, profile::Profiler};
pub(crate) use self::{driver::PACK, memory::AnyThreadTensor};
pub use self::{flat_gradients::AllReduce, profile::KernelProfile};
use crate::OpKind;

/// A GPU, and which of our kernels it runs.
pub struct Gpu {
    driver: Arc<dyn Driver>,
    real: DType,
    /// Any other operation runs as its reference form.
    trusted: Vec<OpKind>,
    /// One thread, on which inference takes turns.
    inference: Arc<ThreadPool>,
    profiler: Profiler,
}

impl Gpu {
    /// It lives as long as the process, as its context does.
    pub(crate) fn new(driver: Arc<dyn Driver>, real: DType, trusted: Vec<OpKind>) -> Result<&'static Self> {
        let inference = ThreadPoolBuilder::new().num_threads(1).thread_name(|_| "gpu".into()).build()?.into();
        Ok(Box::leak(Box::new(Self { driver, real, trusted, inference, profiler: Profiler::default() })))
    }

    fn variant(&self, real: DType, trusted: Vec<OpKind>) -> &'static Self {
        let driver = self.driver.clone();
        let inference = self.inference.clone();
        Box::leak(Box::new(Self { driver, real, trusted, inference, profiler: Profiler::default() }))
    }

    /// The same device, running the kernels of these operations.
    pub(crate) fn trusting(&self, trusted: Vec<OpKind>) -> &'static Self {
        self.variant(self.real, trusted)
    }

    /// The same device, running only reference forms, in f32.
    pub(crate) fn without_kernels(&self) -> &'static Self {
        self.variant(DType::F32, Vec::new())
    }

    /// Where its tensors live.
    pub fn device(&self) -> &Device {
        self.driver.device()
    }

    /// The type of activations.
    pub fn real(&self) -> DType {
        self.real
    }

    pub(crate) fn holds_values(&self) -> bool {
        self.driver.holds_values()
    }

    pub(crate) fn trusts(&self, kind: OpKind) -> bool {
        self.trusted.contains(&kind)
    }

    /// Runs one caller's work at a time, since they share a stream and cuBLAS's workspace.
    ///
    /// A lock would not do: a rayon thread that holds one can, while it waits for other work, take up a job
    /// that wants the same lock.
    pub(crate) fn in_turn<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let (sender, receiver) = mpsc::channel();
        self.inference.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(work())));
            // Waiting here, and not at the scope's end, keeps this thread from staging yet more batches.
            receiver.recv().context("the GPU's thread has failed")?
        })
    }
}
