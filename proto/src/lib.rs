//! The `chessprint.v1` gRPC protocol, and what every client and server of it shares.

mod token;
mod transport;

pub use token::{Check, Present, Token};
pub use transport::{Connection, chunks, connect, explain, incoming, server};

/// The generated messages, clients and servers. The `.proto` files are their documentation.
#[allow(missing_docs, clippy::all)]
pub mod v1 {
    tonic::include_proto!("chessprint.v1");
}

/// Services of different versions refuse to work together.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The most games in a shard.
pub const MAX_PICKS: usize = 1024;
/// The largest message, in bytes: a full shard of the longest windows fits.
pub const MAX_MESSAGE: usize = 32 << 20;
