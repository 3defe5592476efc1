//! Forecasting how a game will end.

mod compact;
pub(crate) mod features;
mod lstm;
mod model;
mod network;
mod side_features;
mod vocabulary;

pub use self::{
    model::{OutcomeModel, OutcomeProbabilities, targets},
    network::OutcomeInput,
    vocabulary::{CONTEXT_INPUTS, SeenPlayers, Vocabulary},
};
