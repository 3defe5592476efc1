//! Networks, losses, fused operations and weights.

mod compact;
pub mod device;
pub mod ge2e;
pub mod host;
mod layers;
mod network;
mod ops;
mod parameters;
pub mod simd;
mod style;
mod tape;
#[cfg(test)]
mod testing;
mod thesis;
mod whitening;

pub use network::{Cost, Network};
pub use ops::matmul::Matrix;
pub use parameters::{Kind, Parameter, Parameters, restore, to_array};
pub use style::StyleModel;
pub use tape::{Gradients, Kernels, Tape, Value};
pub use whitening::{Scatter, Whitening};
