//! The `chessprint.v1` gRPC protocol, and what every client and server of it shares.

mod connector;
mod deadline;
mod gate;
mod http;
mod interceptors;
mod step_report;
mod tls;
mod token;
mod transfer;
mod transport;

pub use connector::{CoordinatorAddress, CoordinatorConnector};
pub use deadline::{Deadlines, within};
pub use http::HttpRoutes;
pub use interceptors::{is_wrong_token, traced};
pub use token::Token;
pub use transfer::{MAX_TRANSFER_BYTES, assemble, chunks};
pub use transport::{Connection, RpcResult, RpcStream, Transport, describe, reachable};
/// What a transfer carries. The protocol calls it `Cargo`.
pub use v1::Cargo as PayloadKind;

/// The generated messages, clients and servers. The `.proto` files are their documentation.
#[allow(missing_docs, clippy::all)]
pub mod v1 {
    tonic::include_proto!("chessprint.v1");
}

impl v1::View {
    /// Whether the run has ended, so that this coordinator sends no further view.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase(), v1::Phase::Stopped | v1::Phase::Finished | v1::Phase::Failed)
    }
}

/// Services of different versions refuse to work together.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The most games in a shard.
pub const MAX_PICKS: usize = 1024;
/// The largest message, in bytes: a full shard of the longest windows fits.
pub const MAX_MESSAGE: usize = 64 << 20;
/// A request for the plan of this step asks for a part of the post-training fitting. Real steps count from 1.
pub const FITTING_STEP: u64 = 0;
