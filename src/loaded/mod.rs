//! Datasets, models and galleries that are opened once and then asked many times, from any thread.
//!
//! Each method takes [`Options`](crate::Options) for its progress and its cancel token, and for the settings that say how
//! games are read and how probable a match is beforehand. The device is the one that it was opened on.

mod dataset;
mod gallery;
mod games;
mod moves;
mod outcome;
mod style;

pub(crate) use self::moves::{LoneMover, PreparedGame};
pub use self::{
    dataset::Dataset,
    gallery::{Gallery, Neighbour, Similar},
    games::Games,
    moves::{MoveModel, MoveQuestion, Position},
    outcome::OutcomeModel,
    style::{Network, StyleModel, Verified, VerifySet},
};
