//! Every setting as a typed value. `configs/defaults.toml` lists them and says what each means.
#![allow(missing_docs, reason = "each field is explained once, beside its default")]

mod evaluate;
mod layers;
mod limits;
mod schedule;
mod select;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use evaluate::{Condition, Evaluate};
pub use layers::{Layers, PRESETS};
pub use schedule::{Schedule, ScheduleKind};
pub use select::{DateBound, Rule, Select};

/// Declares sections that refuse unknown keys.
macro_rules! sections {
    ($($section:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "lowercase")]
        $section
    )*};
}
pub(crate) use sections;

sections! {
    pub struct Settings {
        pub preset: String,
        pub sources: Sources,
        pub select: Select,
        pub train: Train,
        pub batch: Batch,
        pub model: Model,
        pub loss: Loss,
        pub optimiser: Optimiser,
        pub schedule: Schedule,
        pub whitening: Whitening,
        pub calibration: Calibration,
        pub validate: Validate,
        pub evaluate: Evaluate,
        pub identify: Identify,
        pub runtime: Runtime,
        pub services: Services,
    }

    pub struct Sources {
        pub default: Vec<String>,
        pub max_games: u64,
        pub allow_partial: bool,
        pub checksums: bool,
        pub cache: String,
        pub retries: u32,
        pub retry_seconds: f64,
        pub throttled_seconds: f64,
        pub lichess_dumps: String,
        pub lichess_api: String,
    }

    pub struct Train {
        pub steps: u64,
        pub seed: u64,
        pub holdout: f64,
        pub split_seed: u64,
    }

    pub struct Batch {
        pub players: usize,
        pub games: usize,
        pub shards: usize,
        pub window: u32,
        pub from_opening: f64,
        pub whole_seconds: f64,
        pub no_clocks: f64,
    }

    pub struct Model {
        pub network: Network,
        pub clocks: bool,
        pub embedding: usize,
        pub compact: Compact,
        pub thesis: Thesis,
        pub repertoire: Repertoire,
    }

    pub enum Network {
        Compact,
        Thesis,
    }

    pub struct Compact {
        pub width: usize,
        pub hidden: usize,
        pub phases: Vec<u16>,
        pub feature_dropout: f64,
        pub game_feature_dropout: f64,
        pub move_dropout: f64,
        pub opening_dropout: f64,
    }

    pub struct Thesis {
        pub blocks: usize,
        pub filters: usize,
        pub squeeze_ratio: usize,
        pub move_width: usize,
        pub width: usize,
        pub layers: usize,
        pub heads: usize,
        pub head_size: usize,
        pub mlp: usize,
    }

    pub struct Repertoire {
        pub width: usize,
        pub moves: u16,
        pub entries: usize,
    }

    pub struct Loss {
        pub reduction: Reduction,
    }

    #[derive(Copy)]
    pub enum Reduction {
        Mean,
        Sum,
    }

    pub struct Optimiser {
        pub kind: OptimiserKind,
        pub learning_rate: f64,
        pub momentum: f64,
        pub beta2: f64,
        pub epsilon: f64,
        pub weight_decay: f64,
        pub clip: f64,
    }

    #[derive(Copy)]
    pub enum OptimiserKind {
        AdamW,
        Sgd,
    }

    pub struct Whitening {
        pub players: usize,
        pub games: usize,
        pub shrinkage: f64,
    }

    pub struct Calibration {
        pub players: usize,
        pub games: usize,
    }

    pub struct Validate {
        pub every: u64,
    }

    pub struct Identify {
        pub prior: f64,
    }

    #[derive(Copy)]
    pub enum Precision {
        Auto,
        F32,
        Bf16,
    }

    pub struct Runtime {
        pub workers: usize,
        pub threads: usize,
        pub device: Device,
        pub precision: Precision,
        pub plain: bool,
        pub memory_gib: f64,
        pub shards_per_pass: usize,
        pub prefetch: usize,
        pub checkpoint_seconds: u64,
        pub checkpoint_steps: u64,
        pub keep_checkpoints: usize,
    }

    pub struct Services {
        pub timeout_seconds: f64,
        pub patience_seconds: f64,
        pub linger_seconds: f64,
        pub insecure: bool,
        pub tls_certificate: String,
        pub tls_key: String,
        pub tls_authority: String,
        pub tls_name: String,
    }
}

/// Where tensors live.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Device {
    Auto,
    Cpu,
    Cuda(u8),
}

impl TryFrom<String> for Device {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.as_str() {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            _ => name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()).map(Self::Cuda),
        }
        .ok_or_else(|| "expected auto, cpu or cuda:N".into())
    }
}

impl From<Device> for String {
    fn from(device: Device) -> Self {
        match device {
            Device::Auto => "auto".into(),
            Device::Cpu => "cpu".into(),
            Device::Cuda(ordinal) => format!("cuda:{ordinal}"),
        }
    }
}

impl Thesis {
    /// The width of a squeeze-excitation's hidden layer.
    pub fn squeezed(&self) -> usize {
        (self.filters / self.squeeze_ratio).max(1)
    }
}

impl Model {
    /// Holds the settings found in a model file to the limits that a user's have.
    pub fn check(&self) -> Result<()> {
        Settings::from_toml(&toml::to_string(&std::collections::BTreeMap::from([("model", self)]))?).map(drop)
    }
}

impl Settings {
    /// Reads a document as `--config` would, with nothing laid over it.
    pub fn from_toml(text: &str) -> Result<Self> {
        let mut layers = Layers::default();
        layers.document(text, "the configuration")?;
        layers.resolve()
    }

    /// Every setting, in a form that `--config` takes.
    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(self)?)
    }

    /// Each setting that differs from `earlier`: its key, its value there, and its value here.
    pub fn differences(&self, earlier: &Self) -> Result<Vec<(String, String, String)>> {
        let flat = |settings| toml::Table::try_from(settings).map(layers::flatten);
        let pairs = flat(earlier)?.into_iter().zip(flat(self)?).filter(|(old, new)| old != new);
        Ok(pairs.map(|((key, old), (_, new))| (key, old.to_string(), new.to_string())).collect())
    }

    /// The learning rate of `step`, which counts from 1.
    pub fn learning_rate(&self, step: u64) -> f64 {
        self.optimiser.learning_rate * self.schedule.factor_at(step, self.train.steps)
    }
}
