//! Finding the device that the settings ask for.

use anyhow::Result;
use candle_core::Device;
use chessprint_store::{Usage, misuse, settings};

/// `auto` takes the first GPU if there is one, and otherwise the CPU.
pub fn open(wanted: settings::Device) -> Result<Device> {
    match wanted {
        settings::Device::Cpu => Ok(Device::Cpu),
        settings::Device::Auto => Ok(Device::new_cuda(0).unwrap_or(Device::Cpu)),
        settings::Device::Cuda(ordinal) if !cfg!(feature = "cuda") => {
            misuse!(
                "cuda:{ordinal} is asked for, but this build has no CUDA: use --device cpu, or build with --features cuda"
            )
        }
        settings::Device::Cuda(ordinal) => Ok(Device::new_cuda(ordinal.into()).map_err(|error| {
            Usage(format!("cuda:{ordinal} is not available ({error}): check nvidia-smi, or use --device cpu"))
        })?),
    }
}
