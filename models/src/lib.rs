//! The networks, and what is fitted after training them.

mod compact;
mod crossing;
pub mod moves;
mod network;
pub mod outcome;
mod player;
pub mod probes;
mod style;
mod tactics;
#[cfg(test)]
mod testing;
mod thesis;
mod tower;

pub use network::{Cost, Forward, Network};
pub use player::{Calibration, Evidence, Fitting, Impression, Likeness, Odds, Opening};
pub use style::StyleModel;
