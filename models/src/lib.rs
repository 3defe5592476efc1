//! Networks, losses, fused operations and weights.

mod compact;
pub mod device;
pub mod ge2e;
pub mod host;
mod layers;
mod ops;
mod parameters;
pub mod simd;
mod style;
mod tape;
#[cfg(test)]
mod testing;
mod whitening;

pub use parameters::{Parameter, Parameters, restore, to_array};
pub use style::StyleModel;
pub use tape::{Gradients, Kernels, Tape, Value};
pub use whitening::{Scatter, Whitening};
