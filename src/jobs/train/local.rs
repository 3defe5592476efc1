use std::{future::pending, sync::Arc};

use anyhow::Result;
use chessprint_config::Device;
use chessprint_coordinator::{Coordinator, Ending};
use chessprint_dataset::Dataset;
use chessprint_nn::device;
use chessprint_proto::{CoordinatorAddress, Token, Transport};
use chessprint_store::Location;
use chessprint_trainer::{Role, check_fits};
use tokio::{net::TcpListener, runtime::Runtime};

use super::Recipe;
use crate::jobs::connections::{ADDRESS_FILE, TOKEN_FILE, keep_token, listen, token_in};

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
    /// Begins or resumes the run. `None` if it has already finished. Without a `token`, the run has its own.
    pub fn open(recipe: &Recipe, runtime: &Runtime, token: Option<Token>) -> Result<Option<Self>> {
        let settings = &recipe.settings;
        let devices = device::assign(settings.runtime.device, settings.runtime.workers)?;
        check_fits(settings, if devices.contains(&Device::Cpu) { Role::CpuWorker } else { Role::GpuWorker })?;
        let dataset = Arc::new(Dataset::open(&recipe.data)?);
        let coordinator = Coordinator::open(recipe.spec(&dataset)?)?;
        if coordinator.is_finished() {
            return Ok(None);
        }

        let folder = Location::parse(&recipe.out)?;
        let token = match (token, folder.path()) {
            (Some(token), Some(path)) => keep_token(path, &token).map(|()| token)?,
            (Some(token), None) => token,
            (None, Some(path)) => token_in(path)?,
            (None, None) => Token::generate()?,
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
        // Its coordinator is in this process, so one that does not answer soon never will.
        let mut ingest_transport = self.transport.clone();
        ingest_transport.patience = self.transport.deadlines().call;
        let ingest = chessprint_ingest::service::serve(
            self.dataset,
            self.ingest_listener,
            ingest_address,
            CoordinatorAddress::At(self.address.clone()),
            ingest_transport,
        );
        let first_failure = async {
            match tokio::try_join!(ingest, workers) {
                Ok(_) => pending().await,
                Err(error) => error,
            }
        };
        self.coordinator
            .serve(self.coordinator_listener, self.address, self.transport, stop, first_failure)
            .await
    }
}
