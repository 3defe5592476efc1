//! Style networks and losses that another program writes with candle-nn.

mod batch;
mod loss;
mod network;

use chessprint_nn::Backend;

pub(crate) use self::network::CustomModule;
pub use self::{
    batch::GameBatch,
    loss::{CustomLoss, LossModule, StyleLoss},
    network::{CustomNetwork, StyleNetwork},
};

/// What this program adds to the built-in networks and losses.
#[derive(Clone, Copy, Default)]
pub struct Extensions {
    /// For `model.network = "custom"`.
    pub network: Option<CustomNetwork>,
    /// In place of GE2E.
    pub loss: Option<CustomLoss>,
}

/// What building a model needs besides its configuration.
#[derive(Clone, Copy)]
pub struct ModelContext {
    /// Where it computes.
    pub backend: Backend,
    /// The code of any network that is not built in.
    pub extensions: Extensions,
}

impl ModelContext {
    /// For the built-in networks alone.
    pub fn built_in(backend: Backend) -> Self {
        Self { backend, extensions: Extensions::default() }
    }
}
