//! The tensor engine: a tape, operations, layers and optimisers, for the CPU and for GPUs.
//!
//! A network holds [layers](layers) and calls operations as methods of [`Value`]. A [`Recording`] keeps what the
//! backward pass needs. An [`Operation`] needs only its reference form, in stock candle operations; most
//! also have a form that is fused for the CPU and one in GPU kernels, which [`check`] compares with it.
//!
//! ```
//! use chessprint_nn::{Activation, Backend, Gradients, InputRows, Parameters, Recording, layers::Linear};
//! use chessprint_store::Seed;
//!
//! let backend = Backend::Cpu;
//! let mut parameters = Parameters::new(Seed(1), backend);
//! let layer = Linear::new(&mut parameters, "layer", 2, 1, Activation::Identity)?;
//!
//! let recording = Recording::new(backend);
//! let x = recording.tape().input(&InputRows::new(vec![3.0, 4.0], 2, backend)?)?;
//! let y = layer.forward(&x)?;
//!
//! let mut gradients = Gradients::zeros(&parameters)?;
//! recording.backward(&y, &backend.tensor(vec![1.0], &[1, 1])?, &mut gradients)?;
//! assert_eq!(gradients.of(&parameters.all()[0])?, [3.0, 4.0]);
//! # anyhow::Ok(())
//! ```

mod backend;
mod backward;
mod candle_module;
pub mod check;
mod cpu;
pub mod device;
mod dot_products;
pub mod gpu;
mod gradients;
mod host;
mod indices;
pub mod layers;
mod operation;
mod ops;
mod optimiser;
mod parameters;
mod tape;
#[cfg(test)]
mod testing;
mod value;

pub use backend::{Backend, BatchSizes};
pub use candle_module::{CandleModule, ModuleLoss};
pub use cpu::{matrix::Matrix, simd};
pub use gradients::Gradients;
pub use indices::{IndexBuffer, Segments};
pub use operation::{OpKind, Operation};
pub use ops::{
    Activation, BitPlane, BitPlanes, CrossEntropy, Dropout, InputRows, Lookup, LookupTerms,
    PositionalEncoding, SQUARES, ge2e,
};
pub use optimiser::Optimiser;
pub use parameters::{Init, Parameter, ParameterKind, Parameters};
pub use tape::{Recording, Tape};
pub use value::Value;
