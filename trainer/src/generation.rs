//! One generation as a member of its team sees it. Every wait on the network gives up when the generation ends.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chessprint_proto::{
    Connection, Deadlines, assemble, describe,
    v1::{self, coordinator_client::CoordinatorClient},
    within,
};
use tokio::{runtime::Handle, sync::watch};
use tonic::{Response, Status, Streaming};

/// The generation ended during a wait.
#[derive(Debug, thiserror::Error)]
#[error("the generation is over")]
pub struct GenerationEnded;

/// A call to another service failed. A new generation may cure that.
#[derive(Debug, thiserror::Error)]
#[error("{fault}")]
pub struct RpcFailed {
    /// The service, and what went wrong.
    pub fault: String,
    /// The ids of the members that could not be called.
    pub unreachable: Vec<u64>,
}

impl RpcFailed {
    /// Of a call to `service`, which is not a member of the team.
    pub fn new(service: &str, status: &Status) -> Self {
        Self { fault: format!("{service}: {}", describe(status)), unreachable: Vec::new() }
    }

    pub fn of_member(member: &v1::Member, status: &Status) -> Self {
        Self {
            unreachable: vec![member.id],
            ..Self::new(&format!("the worker at {}", member.address), status)
        }
    }
}

/// For `map_err`, on a call to the coordinator.
pub fn coordinator_failed(status: Status) -> RpcFailed {
    RpcFailed::new("the coordinator", &status)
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

    /// Resolves when its generation ends.
    pub async fn ended(&self, mut updates: CoordinatorUpdates) {
        let has_ended =
            |latest: &Option<Self>| latest.as_ref().is_none_or(|latest| !latest.is_same_generation(self));
        // An error means that the stream to the coordinator is gone, which also ends the generation.
        let _ = updates.wait_for(has_ended).await;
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
    pub deadlines: Deadlines,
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
        self.coordinator.ended(self.updates.clone()).await;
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

    /// Blocks on a `call` that answers in chunks, and joins them. `failed` says whose fault an error is.
    pub fn download(
        &self,
        call: impl Future<Output = Result<Response<Streaming<v1::Chunk>>, Status>>,
        failed: impl FnOnce(Status) -> RpcFailed,
    ) -> Result<Vec<u8>> {
        let transfer = async {
            let chunks = within(self.deadlines.storing(0), call).await?.into_inner();
            assemble(chunks, self.deadlines.call, |_| Ok(())).await
        };
        let (_label, bytes) = self.block_on(transfer)?.map_err(failed)?;
        Ok(bytes)
    }
}
