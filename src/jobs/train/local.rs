use std::{future::pending, sync::Arc};

use anyhow::Result;
use chessprint_config::Device;
use chessprint_coordinator::{Coordinator, Ending};
use chessprint_dataset::Dataset;
use chessprint_nn::device;
use chessprint_proto::{CoordinatorAddress, Token, Transport};
use chessprint_store::Location;
use tokio::{net::TcpListener, runtime::Runtime};

use super::Recipe;
use crate::jobs::connections::{ADDRESS_FILE, TOKEN_FILE, listen, token_in};

/// Any free port that only this machine can reach.
pub const LOOPBACK: &str = "127.0.0.1:0";

/// A run's coordinator and ingest service, listening in this process. The caller brings the workers.
pub struct LocalRun {
    /// Who plans and records the run.
    pub coordinator: Coordinator,
    /// The coordinator's.
    pub address: String,
    /// How workers connect.
    pub transport: Transport,
    /// One for each worker.
    pub devices: Vec<Device>,
    dataset: Arc<Dataset>,
    coordinator_listener: TcpListener,
    ingest_listener: TcpListener,
}

impl LocalRun {
    /// Begins or resumes the run. `None` if it has already finished.
    pub fn open(recipe: &Recipe, runtime: &Runtime) -> Result<Option<Self>> {
        let settings = &recipe.settings;
        let devices = device::assign(settings.runtime.device, settings.runtime.workers)?;
        let dataset = Arc::new(Dataset::open(&recipe.data)?);
        let coordinator = Coordinator::open(recipe.spec(&dataset)?)?;
        if coordinator.is_finished() {
            return Ok(None);
        }

        let folder = Location::parse(&recipe.out)?;
        let token = match folder.path() {
            Some(path) => token_in(path)?,
            None => Token::generate()?,
        };
        let transport = Transport::new(&settings.services, (!settings.services.insecure).then_some(token))?;
        let coordinator_listener = listen(runtime, LOOPBACK)?;
        let ingest_listener = listen(runtime, LOOPBACK)?;
        let address = coordinator_listener.local_addr()?.to_string();
        if folder.path().is_some() {
            folder.join(ADDRESS_FILE).write(format!("{address}\n").as_bytes())?;
            let page = transport.url(&address);
            tracing::info!("the live page is {page}, with the token in {}", folder.join(TOKEN_FILE));
        }
        Ok(Some(Self {
            coordinator,
            address,
            transport,
            devices,
            dataset,
            coordinator_listener,
            ingest_listener,
        }))
    }

    /// Serves until the run ends. If `stop` resolves it ends after a checkpoint, and if `workers` fails, at once.
    pub async fn serve<T>(
        self,
        stop: impl Future<Output = ()>,
        workers: impl Future<Output = Result<T>>,
    ) -> Result<Ending> {
        let ingest_address = self.ingest_listener.local_addr()?.to_string();
        let ingest = chessprint_ingest::service::serve(
            self.dataset,
            self.ingest_listener,
            ingest_address,
            CoordinatorAddress::At(self.address),
            self.transport.clone(),
        );
        let first_failure = async {
            match tokio::try_join!(ingest, workers) {
                Ok(_) => pending().await,
                Err(error) => error,
            }
        };
        self.coordinator.serve(self.coordinator_listener, self.transport, stop, first_failure).await
    }
}
