//! The networks of the three tasks (style, moves and outcome), their files, and what is fitted after training.

pub mod arrays;
mod feature_cross;
mod forward;
pub mod moves;
pub mod outcome;
pub mod probes;
mod style;
mod tactics;
#[cfg(test)]
mod testing;
mod tower;

pub use forward::Forward;
pub use style::{
    custom::{
        CustomLoss, CustomNetwork, Extensions, GameBatch, LossModule, ModelContext, StyleLoss, StyleNetwork,
    },
    fitting::PostTrainingFit,
    model::StyleModel,
    network::{Cost, Network},
    opening::Opening,
    post_training::{
        Calibration, EmbeddingSum, LikelihoodRatios, PlayerEmbedding, RatioCurve, SampleInfo, ScoreParts,
    },
};
