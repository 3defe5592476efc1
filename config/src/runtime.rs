//! The sections that say where and how the work is done.
#![allow(missing_docs, reason = "each field is explained once, in configs/defaults.toml")]

use garde::Validate;
use serde::{Deserialize, Serialize};

use crate::limits::within;

/// `[runtime]`: devices, threads, memory and checkpoints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Runtime {
    #[garde(custom(within(1, 1024)))]
    pub workers: usize,
    #[garde(custom(within(0, 1024)))]
    pub threads: usize,
    pub device: Device,
    pub precision: Precision,
    pub plain: bool,
    #[garde(custom(within(0.0, 1e6)))]
    pub memory_gib: f64,
    pub shards_per_pass: usize,
    #[garde(custom(within(1, 64)))]
    pub prefetch: usize,
    #[garde(custom(within(1, 1_000_000_000)))]
    pub checkpoint_seconds: u64,
    pub checkpoint_steps: u64,
    #[garde(custom(within(1, 1_000_000_000)))]
    pub keep_checkpoints: usize,
}

/// The type of a GPU's activations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Auto,
    F32,
    Bf16,
}

/// `[services]`: time-outs and security between the coordinator, ingest services and workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
#[garde(allow_unvalidated)]
pub struct Services {
    #[garde(custom(within(0.5, 3600.0)))]
    pub timeout_seconds: f64,
    #[garde(custom(within(0.0, 1e9)))]
    pub patience_seconds: f64,
    #[garde(custom(within(0.0, 1e9)))]
    pub linger_seconds: f64,
    #[garde(custom(within(0.1, 1e9)))]
    pub stall_seconds: f64,
    #[garde(custom(within(0.0, 1e9)))]
    pub give_up_seconds: f64,
    pub stay_when_finished: bool,
    pub insecure: bool,
    pub tls_certificate: String,
    pub tls_key: String,
    pub tls_authority: String,
    pub tls_name: String,
}

/// `[api]`: the limits of the query service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Validate)]
#[serde(deny_unknown_fields)]
pub struct Api {
    #[garde(custom(within(1, 1024)))]
    pub max_body_mib: usize,
    #[garde(custom(within(1, 65_536)))]
    pub max_unpacked_mib: u64,
    #[garde(custom(within(1, 10_000_000)))]
    pub max_games: u64,
    #[garde(custom(within(1, 10_000_000)))]
    pub max_positions: usize,
    #[garde(custom(within(1, 10_000)))]
    pub max_top: u32,
    #[garde(custom(within(0.001, 3600.0)))]
    pub timeout_seconds: f64,
    #[garde(custom(within(1, 256)))]
    pub concurrency: usize,
    #[garde(custom(within(0, 100_000)))]
    pub queue: usize,
    #[garde(custom(within(0.01, 86_400.0)))]
    pub reload_seconds: f64,
}

/// Where tensors live.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Device {
    Auto,
    Cpu,
    Cuda(u8),
    /// Counts what a GPU would be asked to do, and computes nothing.
    Emulated,
}

impl TryFrom<String> for Device {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "emulated" => Ok(Self::Emulated),
            "cuda" => Ok(Self::Cuda(0)),
            _ => {
                let ordinal = name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok());
                ordinal.map(Self::Cuda).ok_or("expected auto, cpu or cuda:N")
            }
        }
    }
}

impl From<Device> for String {
    fn from(device: Device) -> Self {
        match device {
            Device::Auto => "auto".into(),
            Device::Cpu => "cpu".into(),
            Device::Emulated => "emulated".into(),
            Device::Cuda(ordinal) => format!("cuda:{ordinal}"),
        }
    }
}
