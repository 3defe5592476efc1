//! Fused operations, each beside its plain twin.
//!
//! Work is cut into tasks of a fixed size, and partial sums are added in order, so that results do not
//! depend on the number of threads.

mod attention;
mod batch_norm;
mod choice;
mod convolution;
mod dropout;
mod excite;
mod indices;
mod inputs;
mod layer_norm;
mod linear;
mod lookup;
mod lstm;
pub mod matmul;
mod packed;
mod pointwise;
mod pool;
mod winograd;

pub use attention::Attention;
pub use batch_norm::{BatchNorm, Moments};
pub use choice::Choice;
pub use convolution::{Convolution, Filters};
pub use dropout::Dropout;
pub use excite::Excite;
pub use indices::{Runs, Words};
pub use inputs::{Numbers, Planes, Positions};
pub use layer_norm::LayerNorm;
pub use linear::{Activation, Linear};
pub use lookup::Lookup;
pub use lstm::Lstm;
pub use pointwise::{Add, Gelu, Relu, Swish, Tanh};
pub use pool::MeanPool;

/// Rows in one task.
const ROWS: usize = 256;
