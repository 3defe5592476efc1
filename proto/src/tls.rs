//! The one certificate that all services share.

use std::{io, sync::Arc};

use anyhow::{Context, Result};
use chessprint_config::{self as config, Usage, misuse};
use futures_util::{Stream, StreamExt};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tonic::transport::{Certificate, ClientTlsConfig};

use crate::gate::GatedStream;

/// tonic's own server offers only the first, and so shuts out clients such as Python's, which ask for the second.
const PROTOCOLS: [&[u8]; 2] = [b"h2", b"http/1.1"];

#[derive(Clone)]
pub struct Tls {
    pub client: ClientTlsConfig,
    acceptor: TlsAcceptor,
}

impl Tls {
    /// Reads the files that the settings name. `None` if they name none.
    pub fn load(settings: &config::Services) -> Result<Option<Self>> {
        let paths = [&settings.tls_certificate, &settings.tls_key, &settings.tls_authority];
        if paths.iter().all(|path| path.is_empty()) {
            return Ok(None);
        }
        if paths.iter().any(|path| path.is_empty()) {
            misuse!("TLS needs all of services.tls_certificate, services.tls_key and services.tls_authority");
        }
        chessprint_store::s3::prepare_tls();
        let authority = Certificate::from_pem(read_pem(&settings.tls_authority)?);
        let server = server_config(&read_pem(&settings.tls_certificate)?, &read_pem(&settings.tls_key)?);
        Ok(Some(Self {
            client: ClientTlsConfig::new().ca_certificate(authority).domain_name(&settings.tls_name),
            acceptor: Arc::new(server.map_err(|error| wrong_settings(&format!("{error:#}")))?).into(),
        }))
    }

    /// Those of the connections whose handshakes succeed. The gate bounds their number and their time.
    pub fn accept(
        self,
        connections: impl Stream<Item = io::Result<GatedStream>>,
    ) -> impl Stream<Item = io::Result<TlsStream<GatedStream>>> {
        let handshakes = connections.map(move |connection| {
            let acceptor = self.acceptor.clone();
            async move { acceptor.accept(connection?).await }
        });
        handshakes.buffer_unordered(usize::MAX).filter(|secured| std::future::ready(secured.is_ok()))
    }
}

pub fn wrong_settings(cause: &dyn std::fmt::Display) -> Usage {
    Usage(format!("the services.tls_* settings are wrong: {cause}"))
}

fn read_pem(path: &str) -> Result<Vec<u8>, Usage> {
    std::fs::read(path).map_err(|error| Usage(format!("cannot read {path}: {error}")))
}

fn server_config(certificates: &[u8], key: &[u8]) -> Result<ServerConfig> {
    let chain =
        CertificateDer::pem_slice_iter(certificates).collect::<Result<_, _>>().context("the certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key).context("the key")?;
    let provider = CryptoProvider::get_default().context("no cryptography has been set up")?.clone();
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_single_cert(chain, key)?;
    config.alpn_protocols = PROTOCOLS.map(Vec::from).into();
    Ok(config)
}
