//! Where operations run, and in which form.

use std::sync::Arc;

use anyhow::Result;
use candle_core::{DType, Device};
use chessprint_store::{Usage, misuse, settings};
use rayon::prelude::*;

#[cfg(feature = "cuda")]
use crate::gpu::cuda;
use crate::{
    Tape, Value,
    check::{self, Finding, Op},
    gpu::{Gpu, driver::Driver},
};

/// A device, and the form of the operations on it.
#[derive(Clone, Copy)]
pub enum Backend {
    /// Our own code, on the CPU.
    Fused,
    /// Stock candle operations, on the CPU.
    Plain,
    /// Our own kernels, or the plain twins of those that it does not trust.
    Gpu(&'static Gpu),
}

/// A backend as it was found.
pub struct Opened {
    /// Ready for work.
    pub backend: Backend,
    /// The device, in words.
    pub description: String,
    /// How a GPU's kernels compared with their twins.
    pub findings: Vec<Finding>,
}

/// How many GPUs this process can see, or why it sees none.
pub fn gpus() -> std::result::Result<usize, String> {
    #[cfg(feature = "cuda")]
    return cuda::count();
    #[cfg(not(feature = "cuda"))]
    Err("this build has no CUDA, which needs --features cuda".into())
}

/// Each GPU library that is loaded, with its version if it tells.
pub fn libraries() -> Vec<(&'static str, Option<String>)> {
    #[cfg(feature = "cuda")]
    return cuda::libraries();
    #[cfg(not(feature = "cuda"))]
    Vec::new()
}

/// The devices of that many workers, without opening any: a GPU each, from the one that is asked for on.
pub fn assign(wanted: settings::Device, workers: usize) -> Result<Vec<settings::Device>> {
    deal(wanted, workers, gpus())
}

fn deal(
    wanted: settings::Device,
    workers: usize,
    gpus: std::result::Result<usize, String>,
) -> Result<Vec<settings::Device>> {
    use settings::Device::{Auto, Cpu, Cuda};
    let (first, count) = match (wanted, gpus) {
        (Cpu, _) => return Ok(vec![Cpu; workers]),
        (Auto, Err(reason)) => {
            if cfg!(feature = "cuda") {
                tracing::warn!("there is no GPU ({reason}), so the CPU is used");
            }
            return Ok(vec![Cpu; workers]);
        }
        (Cuda(ordinal), Err(reason)) => {
            let text =
                format!("cuda:{ordinal} is asked for, but there is no GPU ({reason}): use --device cpu");
            // With CUDA built in, the fault is this machine's, and the same command may work on another.
            return Err(if cfg!(feature = "cuda") { anyhow::anyhow!(text) } else { Usage(text).into() });
        }
        (Auto, Ok(count)) => (0, count),
        (Cuda(ordinal), Ok(count)) => (ordinal.into(), count),
    };
    match first + workers - 1 {
        last if last < count => Ok((first..=last).map(|ordinal| Cuda(ordinal as u8)).collect()),
        last => misuse!(
            "cuda:{last} is needed, and the last GPU is cuda:{}: each worker takes its own, so lower --workers or --device",
            count - 1
        ),
    }
}

impl Backend {
    /// Opens the device, and warns of each kernel that fails its check there.
    pub fn open(runtime: &settings::Runtime) -> Result<Self> {
        let Opened { backend, description, findings } = Self::inspect(runtime)?;
        if backend.gpu().is_some() {
            tracing::info!("computing on {description}");
        }
        for Finding { op, error, .. } in findings.into_iter().filter(|finding| !finding.holds) {
            let fault = error
                .map_or_else(|error| format!("fails ({error})"), |error| format!("is off by {error:.1e}"));
            tracing::warn!("the {op:?} kernel {fault} on this GPU, so its slower plain twin is used");
        }
        Ok(backend)
    }

    /// Opens the device, and says what was found.
    pub fn inspect(runtime: &settings::Runtime) -> Result<Opened> {
        let opened = match assign(runtime.device, 1)?[0] {
            #[cfg(feature = "cuda")]
            settings::Device::Cuda(ordinal) => open_cuda(ordinal, runtime)?,
            _ => {
                let description = format!("the CPU, {} threads, in f32", rayon::current_num_threads());
                Opened { backend: Self::Fused, description, findings: Vec::new() }
            }
        };
        Ok(if runtime.plain { Opened { backend: opened.backend.plain(), ..opened } } else { opened })
    }

    /// A GPU that runs those of its kernels which match their twins.
    pub fn checked(driver: Arc<dyn Driver>, real: DType) -> (Self, Vec<Finding>) {
        let findings = check::compare(Self::Gpu(Gpu::new(driver.clone(), real, Op::ALL.into())));
        let trusted = findings.iter().filter(|finding| finding.holds).map(|finding| finding.op).collect();
        (Self::Gpu(Gpu::new(driver, real, trusted)), findings)
    }

    /// The same device, with plain twins in f32.
    pub fn plain(self) -> Self {
        self.gpu().map_or(Self::Plain, |gpu| Self::Gpu(gpu.plain()))
    }

    /// The GPU, if it is one.
    pub fn gpu(self) -> Option<&'static Gpu> {
        if let Self::Gpu(gpu) = self { Some(gpu) } else { None }
    }

    /// Where its tensors live.
    pub fn device(self) -> &'static Device {
        self.gpu().map_or(&Device::Cpu, Gpu::device)
    }

    /// The output of a forward pass on weights that no longer change.
    pub(crate) fn infer(self, forward: impl FnOnce(&mut Tape) -> Result<Value>) -> Result<Vec<f32>> {
        let _turn = self.gpu().map(Gpu::take_turn);
        let output = forward(&mut Tape::settled(self)).map_err(if_out_of_memory("use --device cpu"))?;
        Ok(output.read()?.flatten_all()?.to_vec1()?)
    }

    /// Maps items on every core, in batches of one size for the CPU and another for a GPU.
    pub(crate) fn in_batches<Item: Sync, T: Send>(
        self,
        items: &[Item],
        sizes: [usize; 2],
        map: impl Fn(&[Item]) -> Result<Vec<T>> + Send + Sync,
    ) -> Result<Vec<T>> {
        let batches = items.par_chunks(sizes[usize::from(self.gpu().is_some())]).map(map);
        Ok(batches.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// The type of activations.
    pub fn real(self) -> DType {
        self.gpu().map_or(DType::F32, Gpu::real)
    }
}

#[cfg(feature = "cuda")]
fn open_cuda(ordinal: u8, runtime: &settings::Runtime) -> Result<Opened> {
    use anyhow::Context;
    let mut cuda = cuda::Cuda::open(ordinal.into()).with_context(|| format!("cannot open cuda:{ordinal}"))?;
    let real = match (runtime.precision, cuda.capability >= 80) {
        (settings::Precision::Bf16, false) => {
            misuse!("bf16 needs capability 8.0: set runtime.precision to f32")
        }
        (settings::Precision::F32, _) | (_, false) => DType::F32,
        _ => DType::BF16,
    };
    if !runtime.plain
        && let Err(error) = cuda.load(real)
    {
        tracing::warn!("the kernels cannot be loaded: {error:#}");
    }
    let description = format!("cuda:{ordinal}, {}, in {}", cuda.describe()?, real.as_str());
    let (backend, findings) = Backend::checked(Arc::new(cuda), real);
    backend.device().synchronize().context("a kernel has left the GPU unusable in its check: use --plain")?;
    Ok(Opened { backend, description, findings })
}

/// Replaces a GPU's own words for running out of memory by `advice`. Trying again would not help.
pub fn if_out_of_memory(advice: &str) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| match format!("{error:#}") {
        text if text.contains("OUT_OF_MEMORY") || text.contains("ALLOC_FAILED") => {
            Usage(format!("the GPU is out of memory: {advice}")).into()
        }
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use settings::Device::{Auto, Cpu, Cuda};

    use super::*;

    #[test]
    fn each_worker_gets_its_own_gpu() {
        assert_eq!(deal(Auto, 2, Ok(4)).unwrap(), [Cuda(0), Cuda(1)]);
        assert_eq!(deal(Cuda(2), 2, Ok(4)).unwrap(), [Cuda(2), Cuda(3)]);
        assert_eq!(deal(Cpu, 2, Ok(4)).unwrap(), [Cpu, Cpu]);
        assert_eq!(deal(Auto, 2, Err("none".into())).unwrap(), [Cpu, Cpu]);
        assert!(deal(Cuda(3), 2, Ok(4)).unwrap_err().to_string().contains("cuda:4 is needed"));
    }
}
