//! The networks, and what is fitted after training them.

mod compact;
mod crossing;
mod custom;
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

pub use custom::{
    CustomLoss, CustomNetwork, Extensions, GameBatch, LossModule, ModelContext, StyleLoss, StyleNetwork,
};
pub use network::{Cost, Forward, Network};
pub use player::{
    Calibration, EmbeddingSum, LikelihoodRatios, Opening, PlayerEmbedding, PostTrainingFit, SampleInfo,
};
pub use style::StyleModel;
