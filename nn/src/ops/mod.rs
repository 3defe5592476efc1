//! What each operation means: its settings, its reference form, and the method that applies it.
//!
//! The faster forms are in `cpu/` and `gpu/forms/`, and `check/` compares them with these.

mod activation;
mod attention;
mod batch_norm;
mod board_attention;
mod convolution;
mod cross_entropy;
mod dropout;
pub mod ge2e;
mod inputs;
mod layer_norm;
mod linear;
mod lookup;
mod lstm;
mod mean_pool;
mod rms_norm;
mod row_dot;
mod update;

pub use self::{
    activation::Activation,
    cross_entropy::CrossEntropy,
    dropout::Dropout,
    inputs::{BitPlane, BitPlanes, InputRows, PositionalEncoding},
    lookup::{Lookup, LookupTerms},
};
pub(crate) use self::{
    activation::Add,
    attention::Attention,
    batch_norm::{BatchNorm, Excite, Moments},
    board_attention::BoardAttention,
    convolution::Convolution,
    layer_norm::LayerNorm,
    linear::Linear,
    lstm::Lstm,
    mean_pool::MeanPool,
    rms_norm::{AddRmsNorm, RMS_EPSILON},
    update::{Update, UpdateTarget},
};

/// Rows of a tensor that make up one board: an image of 8 x 8, rank by rank.
pub const SQUARES: usize = 64;
/// Added to a variance, in batch norm and layer norm.
pub(crate) const NORM_EPSILON: f32 = 1e-5;
