//! What every service needs: threads for the network, a place to listen, and the run's token.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use chessprint_proto::{Meeting, Token, Wire};
use chessprint_store::{Settings, Usage, file};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{options::Security, platform};

pub const TOKEN_VARIABLE: &str = "CHESSPRINT_TOKEN";
/// In a run's folder.
pub const TOKEN_FILE: &str = "token";
pub const ADDRESS_FILE: &str = "address";

/// The threads that move messages. The work itself is rayon's.
pub fn network() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?)
}

pub fn listen(network: &Runtime, address: &str) -> Result<TcpListener> {
    network.block_on(TcpListener::bind(address)).with_context(|| format!("cannot listen on {address}"))
}

/// The address that others are given. Without a host, the coordinator fills in the one that it sees.
pub fn advertised(listener: &TcpListener, host: Option<&str>) -> Result<String> {
    let bound = listener.local_addr()?;
    Ok(match host {
        Some(host) if host.contains(':') && !host.starts_with('[') => format!("[{host}]:{}", bound.port()),
        Some(host) => format!("{host}:{}", bound.port()),
        None if bound.ip().is_unspecified() => format!(":{}", bound.port()),
        None => bound.to_string(),
    })
}

#[derive(clap::Args)]
pub struct Secret {
    /// A file with the run's token, unless CHESSPRINT_TOKEN holds it
    #[arg(long, value_name = "FILE", help_heading = "Services")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    pub security: Security,
}

/// How a client finds the coordinator.
#[derive(clap::Args)]
pub struct Contact {
    /// The coordinator's address
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7411", help_heading = "Services")]
    coordinator: String,
    /// Or the file into which it writes its address
    #[arg(long, value_name = "FILE", conflicts_with = "coordinator", help_heading = "Services")]
    rendezvous: Option<PathBuf>,
    #[command(flatten)]
    pub secret: Secret,
}

impl Contact {
    pub fn meeting(&self) -> Meeting {
        self.rendezvous.clone().map_or_else(|| Meeting::At(self.coordinator.clone()), Meeting::Rendezvous)
    }
}

impl Secret {
    /// With the token that was given.
    pub fn wire(&self, settings: &Settings) -> Result<Wire> {
        self.wire_or(settings, || {
            Err(Usage(format!("a token is needed: pass --token-file RUN/token, or set {TOKEN_VARIABLE}"))
                .into())
        })
    }

    /// With the token that was given, or else `otherwise`.
    pub fn wire_or(&self, settings: &Settings, otherwise: impl FnOnce() -> Result<Token>) -> Result<Wire> {
        let token = match (&self.token_file, env::var(TOKEN_VARIABLE)) {
            _ if settings.services.insecure => None,
            (Some(path), _) => Some(read_token(path)?),
            (None, Ok(text)) => Some(parse_token(&text, TOKEN_VARIABLE)?),
            (None, Err(_)) => Some(otherwise()?),
        };
        Wire::new(&settings.services, token)
    }
}

/// The token that an earlier start left in a run's folder, or a new one that only its owner can read.
pub fn token_in(folder: &Path) -> Result<Token> {
    let path = folder.join(TOKEN_FILE);
    if !path.exists() {
        platform::write_private(&path, Token::generate()?.reveal())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    read_token(&path)
}

pub fn read_token(path: &Path) -> Result<Token> {
    parse_token(&String::from_utf8_lossy(&file::read(path)?), &path.display().to_string())
}

fn parse_token(text: &str, origin: &str) -> Result<Token> {
    Ok(Token::parse(text).ok_or_else(|| {
        Usage(format!("the token in {origin} must be 16 or more printable ASCII characters"))
    })?)
}
