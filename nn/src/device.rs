//! Finding devices, and opening one as a [`Backend`].

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use candle_core::DType;
use chessprint_config::{Device, Precision, Runtime, Usage, misuse};

#[cfg(feature = "cuda")]
use crate::gpu::cuda;
use crate::{
    Backend, OpKind,
    check::{self, Finding},
    gpu::{Gpu, counter::Counter, driver::Driver},
};

/// A backend as it was found.
pub struct Opened {
    /// Ready for work.
    pub backend: Backend,
    /// The device, in words.
    pub description: String,
    /// How a GPU's kernels compared with their reference forms. Empty if none was loaded.
    pub findings: Vec<Finding>,
}

/// The settings that tell one backend from another.
#[derive(PartialEq)]
struct BackendKey {
    device: Device,
    precision: Precision,
    is_plain: bool,
}

/// A GPU library that the program is linked to.
pub struct Library {
    /// Such as `cuBLAS`.
    pub name: &'static str,
    /// If it tells.
    pub version: Option<String>,
}

/// How many GPUs this process can see, or why it sees none.
pub fn gpus() -> Result<usize, String> {
    #[cfg(feature = "cuda")]
    return cuda::count();
    #[cfg(not(feature = "cuda"))]
    Err("this build has no CUDA, which needs --features cuda".into())
}

/// Each GPU library that is loaded.
pub fn libraries() -> Vec<Library> {
    #[cfg(feature = "cuda")]
    return cuda::libraries();
    #[cfg(not(feature = "cuda"))]
    Vec::new()
}

/// The devices of that many workers, without opening any: a GPU each, from the one that is asked for on.
pub fn assign(wanted: Device, workers: usize) -> Result<Vec<Device>> {
    assign_among(wanted, workers, gpus())
}

fn assign_among(wanted: Device, workers: usize, gpus: Result<usize, String>) -> Result<Vec<Device>> {
    let first = match wanted {
        Device::Cpu => return Ok(vec![Device::Cpu; workers]),
        Device::Emulated => misuse!("the emulated device computes nothing: it is only for `bench --profile`"),
        Device::Auto => 0,
        Device::Cuda(ordinal) => usize::from(ordinal),
    };
    let count = match gpus {
        Ok(count) => count,
        Err(reason) if wanted == Device::Auto => {
            if cfg!(feature = "cuda") {
                tracing::warn!("there is no GPU ({reason}), so the CPU is used");
            }
            return Ok(vec![Device::Cpu; workers]);
        }
        Err(reason) => {
            let text = format!("cuda:{first} is asked for, but there is no GPU ({reason}): use --device cpu");
            // With CUDA built in, the fault is this machine's, and the same command may work on another.
            return Err(if cfg!(feature = "cuda") { anyhow::anyhow!(text) } else { Usage(text).into() });
        }
    };
    let last = first + workers - 1;
    if last >= count {
        misuse!(
            "cuda:{last} is needed, and the last GPU is cuda:{}: each worker takes its own, so lower --workers or --device",
            count - 1
        );
    }
    Ok((first..=last).map(|ordinal| Device::Cuda(ordinal as u8)).collect())
}

impl Backend {
    /// Opens the device, unless this process has it open already. A GPU is never closed, and opening one compiles
    /// and checks its kernels.
    pub fn open(runtime: &Runtime) -> Result<Self> {
        static OPENED: Mutex<Vec<(BackendKey, Backend)>> = Mutex::new(Vec::new());

        let device = assign(runtime.device, 1)?[0];
        let key = BackendKey { device, precision: runtime.precision, is_plain: runtime.plain };
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, backend)) = opened.iter().find(|(known, _)| *known == key) {
            return Ok(backend);
        }
        let backend = Self::open_anew(&Runtime { device, ..runtime.clone() })?;
        opened.push((key, backend));
        Ok(backend)
    }

    /// Warns of each kernel that fails its check on the device.
    fn open_anew(runtime: &Runtime) -> Result<Self> {
        let Opened { backend, description, findings } = Self::inspect(runtime)?;
        if backend.gpu().is_some() {
            tracing::info!("computing on {description}");
        }
        for finding in findings.iter().filter(|finding| !finding.holds) {
            let fault = match &finding.error {
                Ok(error) => format!("is off by {error:.1e}"),
                Err(failure) => format!("fails ({failure})"),
            };
            let label = finding.kind.label();
            tracing::warn!("the {label} kernel {fault} on this GPU, so its slower reference form is used");
        }
        Ok(backend)
    }

    /// Opens the device, and says what was found.
    pub fn inspect(runtime: &Runtime) -> Result<Opened> {
        match assign(runtime.device, 1)?[0] {
            #[cfg(feature = "cuda")]
            Device::Cuda(ordinal) => open_cuda(ordinal, runtime),
            _ => Ok(Opened {
                backend: if runtime.plain { Self::Reference } else { Self::Cpu },
                description: match rayon::current_num_threads() {
                    1 => "the CPU, 1 thread, in f32".into(),
                    threads => format!("the CPU, {threads} threads, in f32"),
                },
                findings: Vec::new(),
            }),
        }
    }

    /// A GPU that computes nothing and holds no memory, for counting a step's launches and traffic.
    pub fn counting(precision: Precision) -> Result<Self> {
        let real = if precision == Precision::F32 { DType::F32 } else { DType::BF16 };
        Ok(Self::Gpu(Gpu::new(Arc::new(Counter), real, OpKind::ALL.into())?))
    }

    /// A GPU that runs those of its kernels which match their reference forms.
    pub fn checked(driver: Arc<dyn Driver>, real: DType) -> Result<(Self, Vec<Finding>)> {
        let unchecked = Gpu::new(driver, real, OpKind::ALL.into())?;
        let findings = check::compare(Self::Gpu(unchecked));
        let trusted = findings.iter().filter(|finding| finding.holds).map(|finding| finding.kind).collect();
        Ok((Self::Gpu(unchecked.trusting(trusted)), findings))
    }
}

#[cfg(feature = "cuda")]
fn open_cuda(ordinal: u8, runtime: &Runtime) -> Result<Opened> {
    use anyhow::Context;

    let mut cuda = cuda::Cuda::open(ordinal.into()).with_context(|| format!("cannot open cuda:{ordinal}"))?;
    let has_bf16 = cuda.capability() >= 80;
    if runtime.precision == Precision::Bf16 && !has_bf16 {
        misuse!("bf16 needs capability 8.0: set runtime.precision to f32");
    }
    let is_f32 = runtime.plain || runtime.precision == Precision::F32 || !has_bf16;
    let real = if is_f32 { DType::F32 } else { DType::BF16 };
    let description = format!("cuda:{ordinal}, {}, in {}", cuda.describe()?, real.as_str());
    if runtime.plain {
        let backend = Backend::Gpu(Gpu::new(Arc::new(cuda), real, Vec::new())?);
        return Ok(Opened { backend, description, findings: Vec::new() });
    }
    cuda.load_kernels(real).context(
        "the kernels cannot be loaded: install an NVRTC that is no newer than the driver, \
         or use --plain, which is many times slower",
    )?;
    let (backend, findings) = Backend::checked(Arc::new(cuda), real)?;
    backend.synchronise().context("a kernel has left the GPU unusable in its check: use --plain")?;
    Ok(Opened { backend, description, findings })
}

/// Replaces a GPU's own words for running out of memory by `advice`. Trying again would not help.
pub fn if_out_of_memory(advice: &str) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| {
        let text = format!("{error:#}");
        if text.contains("OUT_OF_MEMORY") || text.contains("ALLOC_FAILED") {
            return Usage(format!("the GPU is out of memory: {advice}")).into();
        }
        error
    }
}

#[cfg(test)]
mod tests {
    use Device::{Auto, Cpu, Cuda};

    use super::*;

    #[test]
    fn each_worker_gets_its_own_gpu() {
        assert_eq!(assign_among(Auto, 2, Ok(4)).unwrap(), [Cuda(0), Cuda(1)]);
        assert_eq!(assign_among(Cuda(2), 2, Ok(4)).unwrap(), [Cuda(2), Cuda(3)]);
        assert_eq!(assign_among(Cpu, 2, Ok(4)).unwrap(), [Cpu, Cpu]);
        assert_eq!(assign_among(Auto, 2, Err("none".into())).unwrap(), [Cpu, Cpu]);
        assert!(assign_among(Cuda(3), 2, Ok(4)).unwrap_err().to_string().contains("cuda:4 is needed"));
    }
}
