//! Networks, losses, fused operations and weights.

pub mod backend;
pub mod check;
mod compact;
mod crossing;
pub mod ge2e;
pub mod gpu;
pub mod host;
mod layers;
pub mod moves;
mod network;
mod ops;
pub mod outcome;
mod parameters;
mod player;
pub mod probes;
pub mod simd;
mod style;
mod tactics;
mod tape;
#[cfg(test)]
mod testing;
mod thesis;
mod tower;
mod update;

pub use backend::Backend;
pub use network::{Cost, Forward, Network};
pub use ops::matmul::Matrix;
pub use parameters::{Kind, Parameter, Parameters, restore, to_array};
pub use player::{Calibration, Evidence, Fitting, Impression, Likeness, Odds, Opening};
pub use style::StyleModel;
pub use tape::{Tape, Value};
pub use update::{Gradients, Moving, Update, squared_norm};
