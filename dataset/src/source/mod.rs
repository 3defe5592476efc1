//! Where the bytes of games come from: files, pipes, HTTP servers, S3 and Lichess's API.

mod account;
mod argument;
mod client;
mod download;
mod fetch;
mod http;
mod origin;
mod remote_file;
mod retry;
mod s3;
mod server;
mod sidecar;
mod unchanged;

pub(crate) use argument::RemoteArgument;
pub(crate) use client::RemoteClient;
pub use fetch::{Fetch, FetchedFile};
pub use origin::Source;
pub(crate) use sidecar::{Sidecars, may_hold_games};
