//! A worker's life: connect to the coordinator, train in each generation whose team it is in, and leave.

mod context;
mod coordinator_stream;
mod fetcher;
mod loader;
mod membership;
mod preparation;
mod replicas;
mod restore;
mod runner;
mod status;
mod team_check;
mod uploader;

use std::{future::pending, sync::Arc};

use anyhow::Result;
use candle_core::DeviceLocation;
use chessprint_config::Runtime;
use chessprint_models::ModelContext;
use chessprint_proto::{
    CoordinatorAddress, CoordinatorConnector, HttpRoutes, MAX_MESSAGE, Transport,
    v1::{self, Phase, worker_server::WorkerServer},
};
use chessprint_store::host_name;
use chessprint_telemetry::{Throttle, counted};
use tokio::{net::TcpListener, runtime::Handle, sync::watch};

use self::{
    context::{ExitHook, WorkerContext},
    coordinator_stream::CoordinatorStream,
    replicas::IngestReplicas,
    status::StatusPublisher,
};
use crate::exchange::{Mailbox, PeerService};

/// One worker, not yet started.
pub struct Worker {
    /// What the coordinator calls it.
    pub name: String,
    /// The tokio runtime that moves its messages. The computing is done on the calling thread and rayon's.
    pub tokio: Handle,
    /// Where the coordinator is.
    pub coordinator: CoordinatorAddress,
    /// How to connect and listen.
    pub transport: Transport,
    /// For calls from the other workers.
    pub listener: TcpListener,
    /// Where the other workers reach the listener.
    pub address: String,
    /// The device that it computes on, and any custom network or loss.
    pub model_context: ModelContext,
    /// How it computes. The number of workers and when checkpoints are taken are the coordinator's choices.
    pub runtime_settings: Runtime,
    /// Ends the process from another thread, when a call to NCCL will never return. Without it NCCL is not used.
    pub exit_hook: Option<ExitHook>,
}

/// Why a worker stopped, other than by its own failure.
pub enum WorkerExit {
    /// The model is written.
    Finished,
    /// The run failed, for this reason.
    RunFailed(String),
    /// It was asked to leave, or its NCCL team changed.
    Left,
}

/// What the coordinator calls the worker that has this process id on this host.
pub fn worker_name(process: u32) -> String {
    format!("{}/{process}", host_name())
}

impl Worker {
    /// Works until the run ends. Once `stop` resolves, it leaves as soon as nothing would be lost. Once `abort`
    /// does, it leaves after the step that it is in.
    pub fn work(
        self,
        stop: impl Future<Output = ()> + Send + 'static,
        abort: impl Future<Output = ()> + Send + 'static,
    ) -> Result<WorkerExit> {
        let introduction = self.introduction();
        let status = StatusPublisher::default();
        let worker = WorkerContext {
            tokio: self.tokio,
            replicas: Arc::new(IngestReplicas::new(self.transport.clone(), status.clone())),
            transport: self.transport,
            model_context: self.model_context,
            runtime_settings: self.runtime_settings,
            exit_hook: self.exit_hook,
            mailbox: Arc::new(Mailbox::default()),
            status: status.clone(),
            warnings: Throttle::default(),
        };
        serve_peers(&worker, self.listener);
        worker.tokio.spawn(async move {
            stop.await;
            status.set_leaving();
        });

        let (update_sender, updates) = watch::channel(None);
        let stream = CoordinatorStream {
            connector: CoordinatorConnector::new(worker.transport.clone(), self.coordinator),
            deadline: worker.transport.deadlines().call,
            introduction,
            status: worker.status.clone(),
            updates: update_sender,
        };
        let stream = worker.tokio.spawn(stream.run(abort));

        membership::follow_coordinator(&worker, updates)?;
        Ok(match worker.tokio.block_on(stream)?? {
            Some(last_view) if last_view.phase() == Phase::Finished => WorkerExit::Finished,
            Some(last_view) => WorkerExit::RunFailed(last_view.reason.clone()),
            None => WorkerExit::Left,
        })
    }

    /// What it first tells the coordinator about itself.
    fn introduction(&self) -> v1::Introduction {
        let backend = self.model_context.backend;
        let device = match backend.device().location() {
            DeviceLocation::Cuda { gpu_id } => format!("cuda:{gpu_id}, {}", backend.real().as_str()),
            _ => format!("cpu, {}", counted(rayon::current_num_threads(), "thread")),
        };
        let has_nccl = cfg!(feature = "nccl") && backend.gpu().is_some() && self.exit_hook.is_some();
        v1::Introduction {
            name: self.name.clone(),
            address: self.address.clone(),
            has_nccl,
            device,
            checks_team: true,
        }
    }
}

/// Serves the worker's mailbox in the background, for as long as the tokio runtime lives.
fn serve_peers(worker: &WorkerContext, listener: TcpListener) {
    let service = PeerService { mailbox: worker.mailbox.clone(), transport: worker.transport.clone() };
    let service = WorkerServer::new(service).max_decoding_message_size(MAX_MESSAGE);
    worker.tokio.spawn(worker.transport.clone().serve(service, HttpRoutes::new(), listener, pending()));
}
