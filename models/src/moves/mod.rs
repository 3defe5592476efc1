//! Predicting a player's move.

mod features;
mod inputs;
mod lc0;
mod lc0_proto;
mod model;
mod network;
mod planes;
mod vectors;

pub use self::{inputs::MoveInput, lc0::Lc0, model::MoveModel, vectors::PlayerVectors};
