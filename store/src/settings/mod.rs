//! Every setting as a typed value. `configs/defaults.toml` lists them and says what each means.
#![allow(missing_docs, reason = "each field is explained once, beside its default")]

mod evaluate;
mod layers;
mod limits;
mod model;
mod schedule;
mod select;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use evaluate::{Condition, Evaluate};
pub use layers::Layers;
pub use model::{
    Activation, Board, Compact, Model, Moves, MovesNetwork, Network, Outcome, OutcomeNetwork, Repertoire,
    Thesis,
};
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
        pub task: Task,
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
        pub repertoire: Pull,
        pub identify: Identify,
        pub runtime: Runtime,
        pub services: Services,
    }

    #[derive(Copy)]
    pub enum Task {
        Style,
        Moves,
        Outcome,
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
        pub test_since: DateBound,
        pub reserve: f64,
    }

    pub struct Batch {
        pub players: usize,
        pub games: usize,
        pub examples: usize,
        pub shards: usize,
        pub window: u32,
        pub from_opening: f64,
        pub whole_seconds: f64,
        pub no_clocks: f64,
    }

    pub struct Loss {
        pub reduction: Reduction,
        pub outcome_weight: f64,
    }

    #[derive(Copy)]
    pub enum Reduction {
        Mean,
        Sum,
    }

    pub struct Optimiser {
        pub kind: OptimiserKind,
        pub learning_rate: f64,
        pub base_rate: f64,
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
        pub each_epoch: bool,
        pub batches: u32,
        pub patience: u32,
    }

    pub struct Pull {
        pub enabled: bool,
        pub half_life: f64,
        pub network_games: f64,
        pub setup_power: f64,
        pub move_power: f64,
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
    /// Counts what a GPU would be asked to do, and computes nothing.
    Emulated,
}

impl TryFrom<String> for Device {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.as_str() {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "emulated" => Some(Self::Emulated),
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
            Device::Emulated => "emulated".into(),
            Device::Cuda(ordinal) => format!("cuda:{ordinal}"),
        }
    }
}

impl Task {
    /// As `train` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Style => "style",
            Self::Moves => "moves",
            Self::Outcome => "outcome",
        }
    }
}

impl Calibration {
    /// With fewer players the fit would be noise, so there is none and their games are trained on.
    pub const FEWEST_PLAYERS: usize = 10;
    /// The most games on the larger side of a comparison.
    pub const REFERENCE_GAMES: usize = 64;
}

impl Train {
    /// How many of a player's games, from their first on, a move model may be trained on.
    pub fn unreserved(&self, games: u32) -> u32 {
        (games - (f64::from(games) * self.reserve).ceil() as u32).max(games.min(1))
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
