//! Operations together with their parameters.

mod batch_norm;
mod convolution;
mod layer_norm;
mod linear;
mod lstm;
mod squeeze_excite;

pub use self::{
    batch_norm::{BatchNorm, NormGroups},
    convolution::Convolution,
    layer_norm::{LayerNorm, ResidualStream},
    linear::{Linear, Projection},
    lstm::Lstm,
    squeeze_excite::SqueezeExcite,
};
