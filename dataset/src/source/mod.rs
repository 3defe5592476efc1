//! Where the bytes of games come from: files, pipes, HTTP servers, S3, Hugging Face, and the APIs of Lichess and chess.com.

mod account;
mod argument;
mod chess_com;
mod client;
mod download;
mod fetch;
mod http;
mod hub;
mod origin;
mod remote_file;
mod retry;
mod s3;
mod server;
mod sidecar;
mod turn;
mod unchanged;

pub(crate) use argument::RemoteArgument;
pub(crate) use client::RemoteClient;
pub use fetch::{Fetch, FetchedFile};
pub use origin::Source;
pub(crate) use remote_file::RemoteFile;
pub(crate) use sidecar::{Sidecars, may_hold_games};
pub use turn::RequestTurns;
