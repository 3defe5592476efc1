//! Every setting as a typed value, the layers that set them, and the configuration that a model file holds.
//!
//! `configs/defaults.toml` lists the settings and says what each means. Each field's range is declared beside it.
//!
//! ```
//! use chessprint_config::Layers;
//!
//! let mut layers = Layers::default();
//! layers.set("train.steps", "500", "--steps");
//! assert_eq!(layers.resolve()?.train.steps, 500);
//! # anyhow::Ok(())
//! ```

mod evaluate;
mod layers;
mod limits;
mod model;
mod model_config;
mod model_info;
mod presets;
mod runtime;
mod schedule;
mod select;
mod settings;
mod table;
mod training;
mod usage;

pub use evaluate::{Condition, Evaluate, Identify, RepertoireConfig};
pub use layers::Layers;
pub use model::{
    Activation, Board, Compact, Maia3, Model, Moves, MovesNetwork, MovesSection, Outcome, OutcomeNetwork,
    RepertoireVector, StyleNetworkKind, Thesis,
};
pub use model_config::{ModelConfig, MoveConfig, OutcomeConfig, StyleConfig, StyleNetworkConfig};
pub use model_info::{ModelAssets, ModelInfo};
pub use runtime::{Api, Device, Precision, Runtime, Services};
pub use schedule::{Schedule, ScheduleKind};
pub use select::{DateBound, InputLimits, Rule, Select, Sources};
pub use settings::{Settings, Task};
pub use table::{Difference, differences};
pub use training::{
    Batch, Calibration, Habits, Loss, Optimiser, OptimiserKind, Reduction, Train, Validation, Whitening,
};
pub use usage::Usage;
