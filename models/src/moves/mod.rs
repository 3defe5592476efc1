//! Predicting a player's move.

mod base;
mod blend;
mod family;
pub(crate) mod features;
mod inputs;
mod lc0;
mod lc0_proto;
mod lookahead;
mod maia3;
mod maia3_file;
mod model;
mod network;
mod pickle;
pub(crate) mod planes;
mod state_dict;
mod think_time;
mod value_head;
mod vectors;

pub use self::{
    base::Base,
    family::FamilyTensors,
    inputs::MoveInput,
    model::{Chances, MoveModel, Prediction, Targets},
    think_time::ThinkTime,
    vectors::PlayerVectors,
};
