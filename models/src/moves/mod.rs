//! Predicting a player's move.

pub(crate) mod features;
mod inputs;
mod lc0;
mod lc0_proto;
mod model;
mod network;
pub(crate) mod planes;
mod vectors;

pub use self::{inputs::MoveInput, lc0::Lc0, model::MoveModel, vectors::PlayerVectors};
