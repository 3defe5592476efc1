//! Connects to the coordinator, and reconnects with exponential back-off.

use std::{
    path::{Path, PathBuf},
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

impl CoordinatorAddress {
    /// What follows "the coordinator" in a message.
    fn whereabouts(&self) -> String {
        match self {
            Self::At(address) => format!("at {address}"),
            Self::Rendezvous(path) => format!("named in {}", path.display()),
        }
    }
}

/// Tries to reach the coordinator, with waits that double, for up to `services.patience_seconds`.
///
/// The caller makes a call with the client from [`dial`](Self::dial), and reports how that went with
/// [`reached`](Self::reached) or [`failed`](Self::failed).
pub struct CoordinatorConnector {
    transport: Transport,
    address: CoordinatorAddress,
    /// `None` unless the last attempt failed.
    backoff: Option<Backoff>,
}

#[derive(Clone, Copy)]
struct Backoff {
    first_failure: Instant,
    next_wait: Duration,
}

impl CoordinatorConnector {
    /// Does not connect yet.
    pub fn new(transport: Transport, address: CoordinatorAddress) -> Self {
        Self { transport, address, backoff: None }
    }

    /// A client for the next attempt. If there is a rendezvous file, this waits until it holds an address.
    pub async fn dial(&mut self) -> Result<CoordinatorClient<Connection>> {
        let connection = loop {
            match &self.address {
                CoordinatorAddress::At(address) => break self.transport.connect(address)?,
                CoordinatorAddress::Rendezvous(path) => match self.connect_by_file(path) {
                    Ok(connection) => break connection,
                    Err(error) => self.failed(Status::unavailable(error.to_string())).await?,
                },
            }
        };
        Ok(CoordinatorClient::new(connection).max_decoding_message_size(MAX_MESSAGE))
    }

    fn connect_by_file(&self, path: &Path) -> Result<Connection> {
        let address = std::fs::read_to_string(path)?;
        self.transport.connect(address.trim())
    }

    /// Resets the back-off, because the coordinator has answered.
    pub fn reached(&mut self) {
        self.backoff = None;
    }

    /// Waits before the next attempt. Fails if the coordinator has refused the call, or has been away too long.
    pub async fn failed(&mut self, status: Status) -> Result<()> {
        let cause = describe(&status);
        let whereabouts = self.address.whereabouts();
        if matches!(status.code(), Code::Unauthenticated | Code::FailedPrecondition | Code::InvalidArgument) {
            misuse!("the coordinator {whereabouts} refuses: {cause}");
        }
        let backoff =
            self.backoff.unwrap_or(Backoff { first_failure: Instant::now(), next_wait: FIRST_WAIT });
        if backoff.first_failure.elapsed() >= self.transport.patience {
            bail!("no coordinator {whereabouts} has answered for services.patience_seconds: {cause}");
        }
        let wait = backoff.next_wait;
        let next_wait = LONGEST_WAIT.min(2 * wait);
        // Warns once, when the coordinator has been away for longer than a quick start would take.
        if wait < LONGEST_WAIT && next_wait == LONGEST_WAIT {
            tracing::warn!("waiting for the coordinator {whereabouts}: {cause}");
        }
        self.backoff = Some(Backoff { next_wait, ..backoff });
        tokio::time::sleep(with_jitter(wait)).await;
        Ok(())
    }
}

/// A random time from half of `wait` to all of it, which keeps many workers from calling all at once.
fn with_jitter(wait: Duration) -> Duration {
    let uniform = f64::from(getrandom::u32().unwrap_or(0)) / 2_f64.powi(32);
    wait.mul_f64(0.5 + uniform / 2.0)
}
