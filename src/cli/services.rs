//! The flags by which services find and trust each other.

use std::{env, path::PathBuf};

use anyhow::Result;
use chessprint_config::{Services, misuse};
use chessprint_proto::{CoordinatorAddress, Token, Transport};
use tokio::net::TcpListener;

use super::flags::SecurityFlags;
use crate::jobs::connections::{parse_token, read_token};

pub const TOKEN_VARIABLE: &str = "CHESSPRINT_TOKEN";

/// The address that others are given. Without a host, the coordinator fills in the one that it sees.
pub fn advertised(listener: &TcpListener, host: Option<&str>) -> Result<String> {
    let bound = listener.local_addr()?;
    let port = bound.port();
    Ok(match host {
        Some(ipv6) if ipv6.contains(':') && !ipv6.starts_with('[') => format!("[{ipv6}]:{port}"),
        Some(host) => format!("{host}:{port}"),
        None if bound.ip().is_unspecified() => format!(":{port}"),
        None => bound.to_string(),
    })
}

#[derive(clap::Args)]
pub struct TokenFlags {
    /// A file with the token, unless CHESSPRINT_TOKEN holds it
    #[arg(long, value_name = "FILE", help_heading = "Services")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    pub security: SecurityFlags,
}

/// How a client finds the coordinator.
#[derive(clap::Args)]
pub struct CoordinatorFlags {
    /// The coordinator's address
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7411", help_heading = "Services")]
    coordinator: String,
    /// Or the file into which it writes its address
    #[arg(long, value_name = "FILE", conflicts_with = "coordinator", help_heading = "Services")]
    rendezvous: Option<PathBuf>,
    #[command(flatten)]
    pub token: TokenFlags,
}

impl CoordinatorFlags {
    pub fn address(&self) -> CoordinatorAddress {
        match &self.rendezvous {
            Some(file) => CoordinatorAddress::Rendezvous(file.clone()),
            None => CoordinatorAddress::At(self.coordinator.clone()),
        }
    }
}

impl TokenFlags {
    /// With the token that was given.
    pub fn transport(&self, services: &Services) -> Result<Transport> {
        self.transport_or(services, || {
            misuse!("a token is needed: pass --token-file RUN/token, or set {TOKEN_VARIABLE}")
        })
    }

    /// With the token that was given, or else `otherwise`.
    pub fn transport_or(
        &self,
        services: &Services,
        otherwise: impl FnOnce() -> Result<Token>,
    ) -> Result<Transport> {
        if services.insecure {
            return Transport::new(services, None);
        }
        let token = match self.given()? {
            Some(token) => token,
            None => otherwise()?,
        };
        Transport::new(services, Some(token))
    }

    /// The token in `--token-file`, or else in the variable.
    pub fn given(&self) -> Result<Option<Token>> {
        match &self.token_file {
            Some(path) => read_token(path).map(Some),
            None => token_from_variable(),
        }
    }
}

pub fn token_from_variable() -> Result<Option<Token>> {
    let text = env::var(TOKEN_VARIABLE).ok().filter(|text| !text.is_empty());
    text.map(|text| parse_token(&text, TOKEN_VARIABLE)).transpose()
}
