//! A worker's stream to the coordinator: statuses go out, and views come in.
//!
//! It runs apart from the computing, so heartbeats go on during a slow step.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chessprint_proto::{
    Connection, CoordinatorConnector,
    v1::{self, Activity, Phase, StepReport, coordinator_client::CoordinatorClient},
    within,
};
use chessprint_telemetry::metrics;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::status::{LocalStatus, StatusPublisher};
use crate::generation::CoordinatorState;

const MIN_HEARTBEAT_SECONDS: f32 = 0.05;

pub struct CoordinatorStream {
    pub connector: CoordinatorConnector,
    /// For the call, and for its first view.
    pub deadline: Duration,
    pub introduction: v1::Introduction,
    pub status: StatusPublisher,
    /// `None` while there is no coordinator.
    pub updates: watch::Sender<Option<CoordinatorState>>,
}

impl CoordinatorStream {
    /// Returns the run's last view, or `None` once the worker has left or `abort` resolves.
    pub async fn run(mut self, abort: impl Future<Output = ()>) -> Result<Option<Arc<v1::View>>> {
        let last_view = tokio::select! {
            last_view = self.stay_connected() => last_view,
            () = abort => Ok(None),
        };
        // This ends the generation, so that nothing waits on the network any longer.
        self.updates.send_replace(None);
        last_view
    }

    /// Connects again whenever the stream breaks, until the run ends or the worker is leaving.
    async fn stay_connected(&mut self) -> Result<Option<Arc<v1::View>>> {
        let mut status = self.status.subscribe();
        loop {
            let client = tokio::select! {
                client = self.connector.dial() => client?,
                _ = status.wait_for(|status| status.message.is_leaving) => return Ok(None),
            };
            let result = self.attend(client).await;
            self.updates.send_replace(None);
            match result {
                Ok(last_view) => return Ok(Some(last_view)),
                Err(_) if status.borrow().message.is_leaving => return Ok(None),
                Err(error) => self.connector.failed(error).await?,
            }
        }
    }

    /// One `Attend` call, until it breaks or brings the run's last view.
    async fn attend(&mut self, mut client: CoordinatorClient<Connection>) -> Result<Arc<v1::View>, Status> {
        let (outgoing, statuses) = mpsc::channel(1);
        let first = v1::WorkerStatus { introduction: Some(self.introduction.clone()), ..Default::default() };
        outgoing.send(first).await.map_err(|_| Status::internal("the stream closed itself"))?;
        let mut views =
            within(self.deadline, client.attend(ReceiverStream::new(statuses))).await?.into_inner();
        let mut first_view = within(self.deadline, next_view(&mut views)).await?;
        let welcome = first_view.welcome.take().unwrap_or_default();
        self.connector.reached();

        let heartbeat_seconds = welcome.heartbeat_seconds.max(MIN_HEARTBEAT_SECONDS);
        let heartbeat = Duration::try_from_secs_f32(heartbeat_seconds).unwrap_or(Duration::MAX);
        let state = CoordinatorState { client, welcome: Arc::new(welcome), view: Arc::new(first_view) };
        tokio::select! {
            last_view = self.receive_views(state, views) => last_view,
            never = send_statuses(self.status.subscribe(), outgoing, heartbeat) => never,
        }
    }

    /// Publishes `state`, and again with each new view. Returns the view that ends the run.
    async fn receive_views(
        &self,
        mut state: CoordinatorState,
        mut views: Streaming<v1::View>,
    ) -> Result<Arc<v1::View>, Status> {
        loop {
            self.status.drop_saved_records(state.view.saved);
            if matches!(state.view.phase(), Phase::Finished | Phase::Failed) {
                return Ok(state.view);
            }
            self.updates.send_replace(Some(state.clone()));
            state.view = Arc::new(next_view(&mut views).await?);
        }
    }
}

async fn next_view(views: &mut Streaming<v1::View>) -> Result<v1::View, Status> {
    views.message().await?.ok_or_else(|| Status::unavailable("it has stopped, or has dropped this worker"))
}

/// Sends the status at each change and each heartbeat. It never returns: if the stream breaks, the receiving half
/// says why.
async fn send_statuses<Never>(
    mut status: watch::Receiver<LocalStatus>,
    outgoing: mpsc::Sender<v1::WorkerStatus>,
    heartbeat: Duration,
) -> Never {
    let mut cursor = RecordCursor::default();
    loop {
        let message = {
            let status = status.borrow_and_update();
            v1::WorkerStatus {
                records: cursor.records_to_send(&status),
                memory_bytes: metrics::resident_bytes(),
                ..status.message.clone()
            }
        };
        let _ = outgoing.send(message).await;
        let _ = tokio::time::timeout(heartbeat, status.changed()).await;
    }
}

/// How far step records have been sent while the worker was working.
#[derive(Default)]
struct RecordCursor {
    generation: u64,
    step: u64,
}

impl RecordCursor {
    /// While the worker works, the records since its last message. Otherwise all that it has.
    fn records_to_send(&mut self, LocalStatus { message, records }: &LocalStatus) -> Vec<StepReport> {
        let is_working = message.activity() == Activity::Working;
        let sent_step = if is_working && self.generation == message.generation { self.step } else { 0 };
        self.generation = message.generation;
        self.step = match records.last() {
            Some(record) if is_working => record.step,
            _ => 0,
        };
        let first_unsent = records.partition_point(|record| record.step <= sent_step);
        records[first_unsent..].to_vec()
    }
}
