//! Counting what is launched.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::{Gpu, driver::Stopwatch};

/// All the launches of one kernel, kind of product, or kind of copy.
pub struct KernelProfile {
    /// Its name.
    pub kernel: &'static str,
    /// How many.
    pub launches: u64,
    /// The sizes of the operands that they read and write. One that is updated in place counts twice.
    pub bytes: u64,
    /// Twice the multiplications in their matrix products.
    pub flops: u64,
    /// The device's time, if it tells.
    pub seconds: Option<f64>,
}

/// What one launch costs.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub kernel: &'static str,
    pub bytes: usize,
    pub flops: usize,
}

struct Sample {
    cost: Cost,
    stopwatch: Option<Stopwatch>,
}

/// Holds samples while a profile is being taken.
#[derive(Default)]
pub(super) struct Profiler(Mutex<Option<Vec<Sample>>>);

impl Profiler {
    fn samples(&self) -> MutexGuard<'_, Option<Vec<Sample>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gpu {
    /// Every launch goes through here.
    pub(super) fn submit(&self, cost: Cost, mut queue: impl FnMut() -> Result<()>) -> Result<()> {
        if let Some(samples) = self.profiler.samples().as_mut() {
            samples.push(Sample { cost, stopwatch: self.driver.timed(&mut queue)? });
            return Ok(());
        }
        queue()
    }

    /// What `work` launches, in the order of each kernel's first launch.
    pub fn profile(&self, work: impl FnOnce() -> Result<()>) -> Result<Vec<KernelProfile>> {
        *self.profiler.samples() = Some(Vec::new());
        let outcome = work();
        let samples = self.profiler.samples().take().unwrap_or_default();
        outcome?;

        let mut profiles = Vec::<KernelProfile>::new();
        for Sample { cost, stopwatch } in samples {
            let kernel = cost.kernel;
            let profile = match profiles.iter().position(|profile| profile.kernel == kernel) {
                Some(index) => &mut profiles[index],
                None => profiles.push_mut(KernelProfile {
                    kernel,
                    launches: 0,
                    bytes: 0,
                    flops: 0,
                    seconds: None,
                }),
            };
            profile.launches += 1;
            profile.bytes += cost.bytes as u64;
            profile.flops += cost.flops as u64;
            if let Some(stopwatch) = stopwatch {
                *profile.seconds.get_or_insert(0.0) += stopwatch()?;
            }
        }
        Ok(profiles)
    }
}
