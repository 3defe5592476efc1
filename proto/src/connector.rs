//! Finding the coordinator, and finding it again.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use chessprint_config::misuse;
use tonic::{Code, Status};

use crate::{Connection, MAX_MESSAGE, Transport, describe, v1::coordinator_client::CoordinatorClient};

const FIRST_WAIT: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Where the coordinator is.
#[derive(Clone)]
pub enum CoordinatorAddress {
    /// `host:port`.
    At(String),
    /// A file that holds the address, and is read at each attempt.
    Rendezvous(PathBuf),
}

/// Attempts to reach the coordinator, with waits that double, for as long as patience lasts.
pub struct CoordinatorConnector {
    transport: Transport,
    meeting: CoordinatorAddress,
    /// When it was lost, and the next wait.
    absence: Option<(Instant, Duration)>,
}

impl CoordinatorConnector {
    /// It has not tried yet.
    pub fn new(transport: Transport, meeting: CoordinatorAddress) -> Self {
        Self { transport, meeting, absence: None }
    }

    /// A client for the next attempt.
    pub async fn dial(&mut self) -> Result<CoordinatorClient<Connection>> {
        loop {
            let connection = match &self.meeting {
                CoordinatorAddress::At(address) => Ok(self.transport.connect(address)?),
                CoordinatorAddress::Rendezvous(path) => std::fs::read_to_string(path)
                    .map_err(anyhow::Error::from)
                    .and_then(|address| self.transport.connect(address.trim())),
            };
            match connection {
                Ok(connection) => {
                    return Ok(CoordinatorClient::new(connection).max_decoding_message_size(MAX_MESSAGE));
                }
                Err(error) => self.failed(Status::unavailable(error.to_string())).await?,
            }
        }
    }

    /// The coordinator has answered.
    pub fn reached(&mut self) {
        self.absence = None;
    }

    /// Waits before the next attempt, unless another cannot help.
    pub async fn failed(&mut self, status: Status) -> Result<()> {
        let (cause, at) = (
            describe(&status),
            match &self.meeting {
                CoordinatorAddress::At(address) => format!("at {address}"),
                CoordinatorAddress::Rendezvous(path) => format!("named in {}", path.display()),
            },
        );
        if matches!(status.code(), Code::Unauthenticated | Code::FailedPrecondition | Code::InvalidArgument) {
            misuse!("the coordinator {at} refuses: {cause}");
        }
        let (since, wait) = self.absence.unwrap_or((Instant::now(), FIRST_WAIT));
        if since.elapsed() >= self.transport.patience {
            bail!("no coordinator {at} has answered for services.patience_seconds: {cause}");
        }
        // Once, when the absence has lasted longer than a quick start would.
        if wait < LONGEST_WAIT && 2 * wait >= LONGEST_WAIT {
            tracing::warn!("waiting for the coordinator {at}: {cause}");
        }
        self.absence = Some((since, LONGEST_WAIT.min(2 * wait)));
        // Jitter keeps many workers from calling all at once.
        tokio::time::sleep(wait.mul_f64(0.5 + f64::from(getrandom::u32().unwrap_or(0)) / 2_f64.powi(33)))
            .await;
        Ok(())
    }
}
