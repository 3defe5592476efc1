use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use tokio::net::TcpListener;
use tonic::{
    Status,
    service::interceptor::InterceptedService,
    transport::{Channel, Endpoint, Server, server::TcpIncoming},
};

use crate::{Present, Token, v1::Chunk};

/// HTTP/2's default of 64 KiB would make each shard wait for several round trips.
const FLOW_WINDOW: u32 = 8 << 20;
const FRAME: u32 = 1 << 20;
const CHUNK: usize = 1 << 20;
/// How long a service that has not started yet is waited for.
const PATIENCE: Duration = Duration::from_secs(30);

/// A channel that presents the token.
pub type Connection = InterceptedService<Channel, Present>;

/// Connects to `host:port`.
pub async fn connect(address: &str, token: &Token) -> Result<Connection> {
    let endpoint = Endpoint::from_shared(format!("http://{}", address.trim_start_matches("http://")))
        .with_context(|| format!("{address:?} is not a host:port"))?
        .connect_timeout(PATIENCE)
        .initial_stream_window_size(FLOW_WINDOW)
        .initial_connection_window_size(2 * FLOW_WINDOW);
    let began = Instant::now();
    loop {
        match endpoint.connect().await.map_err(anyhow::Error::from) {
            Ok(channel) => return Ok(InterceptedService::new(channel, Present(token.clone()))),
            Err(error) if began.elapsed() > PATIENCE => {
                return Err(anyhow!("cannot reach {address}: {}", error.root_cause()));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
}

/// A server with the protocol's transport settings.
pub fn server() -> Server {
    Server::builder()
        .initial_stream_window_size(FLOW_WINDOW)
        .initial_connection_window_size(2 * FLOW_WINDOW)
        .max_frame_size(FRAME)
}

/// A listener's connections, set to send small messages at once.
pub fn incoming(listener: TcpListener) -> TcpIncoming {
    TcpIncoming::from(listener).with_nodelay(Some(true))
}

/// A file's bytes as messages, without copying them.
pub fn chunks(file: Vec<u8>, generation: u64, is_model: bool) -> impl Iterator<Item = Chunk> {
    let file = Bytes::from(file);
    let chunk =
        move |start: usize| (start < file.len()).then(|| file.slice(start..file.len().min(start + CHUNK)));
    (0..).step_by(CHUNK).map_while(chunk).map(move |data| Chunk { data, generation, is_model })
}

/// Turns a failed call to `peer` into one readable line.
pub fn explain(peer: &'static str) -> impl Fn(Status) -> anyhow::Error {
    move |status| anyhow!("{peer}: {}", status.message())
}
