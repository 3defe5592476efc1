//! Each operation as launches of the kernels in `../kernels`. A form launches its forward pass, and records
//! the step that launches its backward pass. The shapes of its inputs have been checked.

mod attention;
mod batch_norm;
mod convolution;
mod cross_entropy;
mod ge2e;
mod inputs;
mod layer_norm;
mod lookup;
mod lstm;
mod matmul;
mod pointwise;
mod squeeze_excite;
mod sums;
mod update;

pub(crate) use self::{
    attention::attention,
    batch_norm::{NormInputs, batch_norm},
    convolution::convolution,
    cross_entropy::cross_entropy,
    ge2e::ge2e,
    inputs::{expand_planes, input_rows, positional_encoding},
    layer_norm::{Branch, layer_norm},
    lookup::{SortedTerms, lookup},
    lstm::lstm,
    matmul::matmul,
    pointwise::{activate, add, dropout},
    squeeze_excite::squeeze_excite,
    sums::{mean_pool, sum_of_squares},
    update::UpdateTable,
};
