//! One generation as a member of its team sees it. Every wait on the network gives up when the generation ends.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chessprint_proto::{
    Connection, assemble, describe,
    v1::{self, coordinator_client::CoordinatorClient},
};
use tokio::{runtime::Handle, sync::watch};
use tonic::{Response, Status, Streaming};

/// How messages name the coordinator.
pub const COORDINATOR: &str = "the coordinator";

/// The generation ended during a wait.
#[derive(Debug, thiserror::Error)]
#[error("the generation is over")]
pub struct GenerationEnded;

/// A call to another service failed. A new generation may cure that.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RpcFailed(String);

/// For `map_err`: turns the status of a call to `peer` into an [`RpcFailed`].
pub fn rpc_failed(peer: &str) -> impl Fn(Status) -> anyhow::Error {
    move |status| RpcFailed(format!("{peer}: {}", describe(&status))).into()
}

/// A connection to the coordinator, and what the coordinator had said on it at some moment.
#[derive(Clone)]
pub struct CoordinatorState {
    pub client: CoordinatorClient<Connection>,
    /// Sent once on each stream.
    pub welcome: Arc<v1::Welcome>,
    pub view: Arc<v1::View>,
}

/// The newest [`CoordinatorState`], or `None` while there is no coordinator.
pub type CoordinatorUpdates = watch::Receiver<Option<CoordinatorState>>;

impl CoordinatorState {
    /// Whether both are of one stream, generation and phase.
    pub fn is_same_generation(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.welcome, &other.welcome)
            && self.view.generation == other.view.generation
            && self.view.phase == other.view.phase
    }
}

/// A period in which the team does not change, and this worker's rank in that team.
#[derive(Clone)]
pub struct Generation {
    pub tokio: Handle,
    /// As the generation began.
    pub coordinator: CoordinatorState,
    pub rank: usize,
    pub updates: CoordinatorUpdates,
}

impl Generation {
    /// The view as the generation began.
    pub fn view(&self) -> &v1::View {
        &self.coordinator.view
    }

    /// What names the generation in messages.
    pub fn number(&self) -> u64 {
        self.view().generation
    }

    pub fn coordinator_client(&self) -> CoordinatorClient<Connection> {
        self.coordinator.client.clone()
    }

    /// The newest view, or else [`GenerationEnded`].
    pub fn latest_view(&self) -> Result<Arc<v1::View>> {
        match &*self.updates.borrow() {
            Some(latest) if latest.is_same_generation(&self.coordinator) => Ok(latest.view.clone()),
            _ => Err(GenerationEnded.into()),
        }
    }

    /// Resolves when the generation ends.
    pub async fn ended(&self) {
        let has_ended = |latest: &Option<CoordinatorState>| {
            latest.as_ref().is_none_or(|latest| !latest.is_same_generation(&self.coordinator))
        };
        // An error means that the stream to the coordinator is gone, which also ends the generation.
        let _ = self.updates.clone().wait_for(has_ended).await;
    }

    /// Blocks for at most `time`, and says whether the generation is still running.
    pub fn is_running_after(&self, time: Duration) -> bool {
        // A timer can only be made inside the runtime, hence the async block.
        self.block_on(async { tokio::time::sleep(time).await }).is_ok()
    }

    /// Blocks until `work` is done, or fails with [`GenerationEnded`].
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.tokio.block_on(async {
            tokio::select! {
                biased;
                output = work => Ok(output),
                () = self.ended() => Err(GenerationEnded.into()),
            }
        })
    }

    /// Blocks on a `call` to `peer` that answers in chunks, and joins them.
    pub fn download(
        &self,
        peer: &str,
        call: impl Future<Output = Result<Response<Streaming<v1::Chunk>>, Status>>,
    ) -> Result<Vec<u8>> {
        let transfer = async { assemble(call.await?.into_inner(), |_| Ok(())).await };
        let (_label, bytes) = self.block_on(transfer)?.map_err(rpc_failed(peer))?;
        Ok(bytes)
    }
}
