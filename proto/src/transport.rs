//! How every client connects and every server listens.

use std::{convert::Infallible, net::SocketAddr, pin::Pin, time::Duration};

use anyhow::{Context, Result};
use axum::middleware;
use chessprint_config::{self as config, misuse};
use tokio::net::TcpListener;
use tokio_stream::Stream;
use tonic::{
    Request, Response, Status,
    body::Body,
    codegen::{Service, http},
    server::NamedService,
    service::{Routes, interceptor::InterceptedService},
    transport::{Channel, Endpoint, Server},
};

use crate::{
    Deadlines, HttpRoutes, Token,
    gate::Gate,
    http::{common_routes, has_token, require_token},
    interceptors::{ClientInterceptor, ServerInterceptor},
    tls::{Tls, wrong_settings},
};

/// The flow-control window. HTTP/2's default of 64 KiB would make each shard wait for several round trips.
const STREAM_WINDOW_BYTES: u32 = 8 << 20;
const MAX_FRAME_BYTES: u32 = 1 << 20;
/// Keep-alive pings in each timeout.
const PINGS_PER_TIMEOUT: u32 = 4;
/// The longest name that DNS allows.
const MAX_HOST_LENGTH: usize = 255;
/// The compiled `.proto` files, for the reflection service.
const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors"));

/// A channel that presents the token.
pub type Connection = InterceptedService<Channel, ClientInterceptor>;
/// What a gRPC method returns.
pub type RpcResult<T> = Result<Response<T>, Status>;
/// The response of a streaming gRPC method.
pub type RpcStream<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// The token, TLS configuration and timeouts that the services of one run share.
#[derive(Clone)]
pub struct Transport {
    token: Option<Token>,
    tls: Option<Tls>,
    /// A peer that is silent for this long is dead.
    pub timeout: Duration,
    /// How long a coordinator is waited for.
    pub patience: Duration,
}

impl Transport {
    /// Without a token, anyone is let in.
    pub fn new(settings: &config::Services, token: Option<Token>) -> Result<Self> {
        let transport = Self {
            token,
            tls: Tls::load(settings)?,
            timeout: Duration::from_secs_f64(settings.timeout_seconds),
            patience: Duration::from_secs_f64(settings.patience_seconds),
        };
        // A client is configured and not used, so that a bad authority or name shows at once.
        transport.endpoint("localhost:1").map_err(|error| wrong_settings(error.root_cause()))?;
        Ok(transport)
    }

    /// The token, for handing to another process.
    pub fn token(&self) -> Option<&Token> {
        self.token.as_ref()
    }

    /// How long its calls may take.
    pub fn deadlines(&self) -> Deadlines {
        Deadlines::new(self.timeout)
    }

    /// The URL of a service at `host:port`.
    pub fn url(&self, address: &str) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{address}")
    }

    fn endpoint(&self, address: &str) -> Result<Endpoint> {
        let endpoint = match Endpoint::from_shared(self.url(address)) {
            Ok(endpoint) if endpoint.uri().port().is_some() => endpoint,
            _ => misuse!("{address:?} is not a host:port"),
        };
        let endpoint = endpoint
            .connect_timeout(self.timeout)
            .http2_keep_alive_interval(self.timeout / PINGS_PER_TIMEOUT)
            .keep_alive_timeout(self.timeout)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(2 * STREAM_WINDOW_BYTES);
        match &self.tls {
            Some(tls) => Ok(endpoint.tls_config(tls.client.clone().timeout(self.timeout))?),
            None => Ok(endpoint),
        }
    }

    /// A channel to `host:port`, which connects at its first call and again after a break. Needs a runtime.
    pub fn connect(&self, address: &str) -> Result<Connection> {
        let channel = self.endpoint(address)?.connect_lazy();
        Ok(InterceptedService::new(channel, ClientInterceptor { token: self.token.clone() }))
    }

    fn server(&self) -> Server {
        Server::builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(self.timeout / PINGS_PER_TIMEOUT))
            .http2_keepalive_timeout(Some(self.timeout))
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(2 * STREAM_WINDOW_BYTES)
            .max_frame_size(MAX_FRAME_BYTES)
    }

    /// Whether a request has the token, if one is needed.
    pub fn admits(&self, headers: &http::HeaderMap) -> bool {
        has_token(headers, self.token.as_ref())
    }

    /// Makes `pages` refuse callers without the token.
    pub fn require_token(&self, pages: HttpRoutes) -> HttpRoutes {
        require_token(pages, self.token.clone())
    }

    /// Serves `service` with reflection, health, metrics and `pages`, until `shutdown`. Health alone needs no token.
    pub async fn serve<S>(
        self,
        service: S,
        pages: HttpRoutes,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()>
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible>,
        S: NamedService + Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_serving::<S>().await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .with_service_name(S::NAME)
                .with_service_name("grpc.health.v1.Health")
        };
        let interceptor = ServerInterceptor { token: self.token.clone() };
        let services = Routes::new(health)
            .add_service(InterceptedService::new(reflection().build_v1()?, interceptor.clone()))
            .add_service(InterceptedService::new(reflection().build_v1alpha()?, interceptor.clone()))
            .add_service(InterceptedService::new(service, interceptor));
        self.serve_pages(services.into_axum_router().merge(pages), listener, shutdown).await
    }

    /// Serves `pages`, `/metrics` and `/healthz` until `shutdown`.
    pub async fn serve_pages(
        self,
        pages: HttpRoutes,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()> {
        let gate = Gate::new(self.token.clone(), self.deadlines().call);
        let notice_token = middleware::from_fn_with_state(gate.clone(), Gate::notice_token);
        let routes = pages.merge(common_routes(self.token.clone())).layer(notice_token);
        let incoming = gate.incoming(listener);
        let server = self.server().add_routes(routes.into());
        let served = match self.tls {
            Some(tls) => server.serve_with_incoming_shutdown(tls.accept(incoming), shutdown).await,
            None => server.serve_with_incoming_shutdown(incoming, shutdown).await,
        };
        served.context("the server failed")
    }
}

/// A caller's advertised address, with the host that the call came from if it has none.
pub fn reachable<T>(address: &str, request: &Request<T>) -> Result<String, Status> {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let port = match port.parse() {
        Ok(port) if is_valid_host(host) => port,
        _ => return Err(Status::invalid_argument("the advertised address is not a host:port")),
    };
    match request.remote_addr() {
        Some(caller) if host.is_empty() => Ok(SocketAddr::new(caller.ip().to_canonical(), port).to_string()),
        _ => Ok(address.into()),
    }
}

/// Whether it could be a name or an IP address, or is empty.
fn is_valid_host(host: &str) -> bool {
    host.len() <= MAX_HOST_LENGTH && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c))
}

/// Why a call failed, in a few words: its root cause, or else its message.
pub fn describe(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    match causes.last() {
        Some(root_cause) => root_cause.to_string(),
        None => status.message().into(),
    }
}
