//! Bounds on a server's connections, so that strangers cannot use up the files that the run itself needs.
//!
//! A connection is a *stranger* until a request on it has shown the token. Strangers are few and short-lived, and the
//! oldest makes room for the newest, so a flood of them cannot keep a member out.

use std::{
    collections::VecDeque,
    io::{self, IoSlice},
    net::SocketAddr,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use chessprint_telemetry::{Throttle, limits};
use futures_util::{
    FutureExt, Stream,
    future::{BoxFuture, Fuse, FusedFuture},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
};
use tonic::transport::server::{Connected, TcpConnectInfo, TlsConnectInfo};

use crate::{Token, http::has_token};

const MAX_STRANGERS: usize = 1024;
/// More than any run has members.
const MAX_CONNECTIONS: usize = 1 << 16;
/// After `accept` has failed, as it does while no file is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Gate {
    /// Without one, any request counts as showing it.
    token: Option<Token>,
    /// How long a stranger may stay.
    stay: Duration,
    max_strangers: usize,
    /// Oldest first.
    strangers: Mutex<VecDeque<Stranger>>,
    /// One for each connection of either kind.
    slots: Arc<Semaphore>,
    warnings: Throttle,
}

struct Stranger {
    address: SocketAddr,
    /// Sending lets the connection stay, and dropping this closes it.
    welcome: oneshot::Sender<()>,
}

impl Gate {
    pub fn new(token: Option<Token>, stay: Duration) -> Arc<Self> {
        // `train` has two servers in one process, and needs files of its own besides.
        let connections = (limits::open_files() / 3).clamp(2, MAX_CONNECTIONS);
        Arc::new(Self {
            token,
            stay,
            max_strangers: MAX_STRANGERS.min(connections / 2),
            strangers: Mutex::default(),
            slots: Arc::new(Semaphore::new(connections)),
            warnings: Throttle::default(),
        })
    }

    /// The listener's connections. It never gives an error.
    pub fn incoming(self: Arc<Self>, listener: TcpListener) -> impl Stream<Item = io::Result<GatedStream>> {
        futures_util::stream::unfold((self, listener), |(gate, listener)| async move {
            let stream = gate.accept(&listener).await?;
            Some((Ok(stream), (gate, listener)))
        })
    }

    async fn accept(&self, listener: &TcpListener) -> Option<GatedStream> {
        let slot = self.slots.clone().acquire_owned().await.ok()?;
        loop {
            match listener.accept().await {
                Ok((stream, address)) => {
                    // It fails only if the peer has already gone.
                    let _ = stream.set_nodelay(true);
                    let expiry = self.add_stranger(address).boxed().fuse();
                    return Some(GatedStream { stream, expiry, _slot: slot });
                }
                Err(error) => {
                    if self.warnings.allows("accept") {
                        tracing::warn!("cannot accept a connection: {error}");
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// Returns a future that resolves when the connection is to be closed.
    fn add_stranger(&self, address: SocketAddr) -> impl Future<Output = ()> + use<> {
        let (welcome, welcomed) = oneshot::channel();
        let mut strangers = self.strangers();
        strangers.retain(|stranger| !stranger.welcome.is_closed());
        if strangers.len() >= self.max_strangers {
            strangers.pop_front();
            if self.warnings.allows("strangers") {
                tracing::warn!("many connections have shown no token, and the oldest are being closed");
            }
        }
        strangers.push_back(Stranger { address, welcome });
        let welcomed = tokio::time::timeout(self.stay, welcomed);
        async move {
            if let Ok(Ok(())) = welcomed.await {
                std::future::pending().await
            }
        }
    }

    fn strangers(&self) -> MutexGuard<'_, VecDeque<Stranger>> {
        self.strangers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Middleware that lets a connection stay once one of its requests has the token.
    pub async fn notice_token(State(gate): State<Arc<Self>>, request: Request, next: Next) -> Response {
        if has_token(request.headers(), gate.token.as_ref())
            && let Some(address) = caller(&request)
        {
            gate.welcome(address);
        }
        next.run(request).await
    }

    fn welcome(&self, address: SocketAddr) {
        let mut strangers = self.strangers();
        if let Some(index) = strangers.iter().rposition(|stranger| stranger.address == address)
            && let Some(stranger) = strangers.remove(index)
        {
            let _ = stranger.welcome.send(());
        }
    }
}

fn caller(request: &Request) -> Option<SocketAddr> {
    let extensions = request.extensions();
    let under_tls = extensions.get::<TlsConnectInfo<TcpConnectInfo>>().map(TlsConnectInfo::get_ref);
    under_tls.or(extensions.get())?.remote_addr()
}

/// A connection that fails once the gate has closed it.
pub(crate) struct GatedStream {
    stream: TcpStream,
    expiry: Fuse<BoxFuture<'static, ()>>,
    _slot: OwnedSemaphorePermit,
}

impl GatedStream {
    /// The stream, unless it has been closed. The task is woken when that happens.
    fn if_open(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        if self.expiry.is_terminated() || self.expiry.poll_unpin(context).is_ready() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(Pin::new(&mut self.stream))
    }
}

impl AsyncRead for GatedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.if_open(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for GatedStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.if_open(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.if_open(context)?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Connected for GatedStream {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.stream.connect_info()
    }
}
