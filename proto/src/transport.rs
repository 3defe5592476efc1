//! How every client connects and every server listens.

use std::{convert::Infallible, net::SocketAddr, pin::Pin, time::Duration};

use anyhow::{Context, Result};
use chessprint_config::{self as config, Usage, misuse};
use tokio::net::TcpListener;
use tokio_stream::Stream;
use tonic::{
    Request, Response, Status,
    body::Body,
    codegen::{Service, http},
    server::NamedService,
    service::{Routes, interceptor::InterceptedService},
    transport::{
        Certificate, Channel, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig,
        server::TcpIncoming,
    },
};

use crate::{
    HttpRoutes,
    token::{Check, Present, Token},
};

/// HTTP/2's default of 64 KiB would make each shard wait for several round trips.
const FLOW_WINDOW: u32 = 8 << 20;
const FRAME: u32 = 1 << 20;
const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors"));

/// A channel that presents the token.
pub type Connection = InterceptedService<Channel, Present>;
/// What a method returns.
pub type RpcResult<T> = Result<Response<T>, Status>;
/// What a streaming method returns in it.
pub type RpcStream<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// What the services of one run have in common.
#[derive(Clone)]
pub struct Transport {
    token: Option<Token>,
    tls: Option<(ClientTlsConfig, ServerTlsConfig)>,
    /// A peer that is silent for this long is dead.
    pub timeout: Duration,
    /// How long a coordinator is waited for.
    pub patience: Duration,
}

impl Transport {
    /// Without a token, anyone is let in.
    pub fn new(settings: &config::Services, token: Option<Token>) -> Result<Self> {
        let read = |path: &String| {
            std::fs::read(path).map_err(|error| Usage(format!("cannot read {path}: {error}")))
        };
        let files = [&settings.tls_certificate, &settings.tls_key, &settings.tls_authority];
        let tls = match files.iter().filter(|path| !path.is_empty()).count() {
            0 => None,
            3 => {
                chessprint_store::s3::prepare_tls();
                let [certificate, key, authority] = files.map(read);
                let client = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority?));
                Some((
                    client.domain_name(&settings.tls_name),
                    ServerTlsConfig::new().identity(Identity::from_pem(certificate?, key?)),
                ))
            }
            _ => misuse!(
                "TLS needs all of services.tls_certificate, services.tls_key and services.tls_authority"
            ),
        };
        let [timeout, patience] =
            [settings.timeout_seconds, settings.patience_seconds].map(Duration::from_secs_f64);
        let transport = Self { token, tls, timeout, patience };
        let checked = transport.server().and_then(|_| transport.endpoint("localhost:1"));
        checked.map_err(|error| {
            Usage(format!("the services.tls_* settings are wrong: {}", error.root_cause()))
        })?;
        Ok(transport)
    }

    /// For handing to another process.
    pub fn token(&self) -> Option<&Token> {
        self.token.as_ref()
    }

    /// Of a service at `host:port`.
    pub fn url(&self, address: &str) -> String {
        format!("{}://{address}", if self.tls.is_some() { "https" } else { "http" })
    }

    fn endpoint(&self, address: &str) -> Result<Endpoint> {
        let endpoint =
            Endpoint::from_shared(self.url(address)).ok().filter(|endpoint| endpoint.uri().port().is_some());
        let endpoint = endpoint
            .ok_or_else(|| Usage(format!("{address:?} is not a host:port")))?
            .connect_timeout(self.timeout)
            .http2_keep_alive_interval(self.timeout / 4)
            .keep_alive_timeout(self.timeout)
            .initial_stream_window_size(FLOW_WINDOW)
            .initial_connection_window_size(2 * FLOW_WINDOW);
        Ok(match &self.tls {
            Some((tls, _)) => endpoint.tls_config(tls.clone().timeout(self.timeout))?,
            None => endpoint,
        })
    }

    /// A channel to `host:port`, which connects at its first call and again after a break. Needs a runtime.
    pub fn connect(&self, address: &str) -> Result<Connection> {
        Ok(InterceptedService::new(self.endpoint(address)?.connect_lazy(), Present(self.token.clone())))
    }

    fn server(&self) -> Result<Server> {
        let server = Server::builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(self.timeout / 4))
            .http2_keepalive_timeout(Some(self.timeout))
            .initial_stream_window_size(FLOW_WINDOW)
            .initial_connection_window_size(2 * FLOW_WINDOW)
            .max_frame_size(FRAME);
        Ok(match &self.tls {
            Some((_, tls)) => server.tls_config(tls.clone())?,
            None => server,
        })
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
        let check = Check(self.token.clone());
        let services = Routes::new(health)
            .add_service(InterceptedService::new(reflection().build_v1()?, check.clone()))
            .add_service(InterceptedService::new(reflection().build_v1alpha()?, check.clone()))
            .add_service(InterceptedService::new(service, check));
        self.serve_pages(services.into_axum_router().merge(pages), listener, shutdown).await
    }

    /// The same without gRPC.
    pub async fn serve_pages(
        self,
        pages: HttpRoutes,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()> {
        self.server()?
            .add_routes(pages.merge(self.common_pages()).into())
            .serve_with_incoming_shutdown(TcpIncoming::from(listener).with_nodelay(Some(true)), shutdown)
            .await
            .context("the server failed")
    }
}

/// A caller's advertised address, with the host that the call came from if it has none.
pub fn reachable<T>(address: &str, request: &Request<T>) -> Result<String, Status> {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let is_host = host.len() < 256 && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c));
    match (port.parse().ok().filter(|_| is_host), request.remote_addr()) {
        (Some(port), Some(caller)) if host.is_empty() => {
            Ok(SocketAddr::new(caller.ip().to_canonical(), port).to_string())
        }
        (Some(_), _) => Ok(address.into()),
        (None, _) => Err(Status::invalid_argument("the advertised address is not a host:port")),
    }
}

/// Why a call failed, in a few words.
pub fn describe(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().into(), ToString::to_string)
}
