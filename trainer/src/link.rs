//! A worker's stream to the coordinator. It runs apart from the computing, so a slow step is not silence.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chessprint_proto::{
    Connection, CoordinatorConnector,
    v1::{self, Activity, Phase, StepReport, coordinator_client::CoordinatorClient},
};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

/// The coordinator, and what it last said.
#[derive(Clone)]
pub struct Contact {
    pub client: CoordinatorClient<Connection>,
    pub welcome: Arc<v1::Welcome>,
    pub view: Arc<v1::View>,
}

impl Contact {
    /// Whether both are of one stream, generation and phase.
    pub fn is_same_term(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.welcome, &other.welcome)
            && (self.view.generation, self.view.phase) == (other.view.generation, other.view.phase)
    }
}

/// What the worker has to tell.
#[derive(Default)]
pub struct Standing {
    /// Without its records.
    pub status: v1::WorkerStatus,
    /// The steps since the last checkpoint, which a coordinator that is started again may lack.
    pub records: Vec<StepReport>,
}

pub struct Link {
    pub dialler: CoordinatorConnector,
    pub introduction: v1::Introduction,
    pub standing: watch::Sender<Standing>,
    /// `None` while there is no coordinator.
    pub contacts: watch::Sender<Option<Contact>>,
}

impl Link {
    /// Attends one coordinator after another. Returns the run's last view, or `None` once the worker has left.
    pub async fn keep(mut self) -> Result<Option<Arc<v1::View>>> {
        let mut standing = self.standing.subscribe();
        loop {
            let client = tokio::select! {
                client = self.dialler.dial() => client?,
                _ = standing.wait_for(|standing| standing.status.is_leaving) => return Ok(None),
            };
            let outcome = self.attend(client).await;
            self.contacts.send_replace(None);
            match outcome {
                Ok(last) => return Ok(Some(last)),
                Err(_) if standing.borrow().status.is_leaving => return Ok(None),
                Err(status) => self.dialler.failed(status).await?,
            }
        }
    }

    async fn attend(&mut self, mut client: CoordinatorClient<Connection>) -> Result<Arc<v1::View>, Status> {
        let (out, statuses) = mpsc::channel(1);
        let first = v1::WorkerStatus { introduction: Some(self.introduction.clone()), ..Default::default() };
        out.send(first).await.map_err(|_| Status::internal("the stream closed itself"))?;
        let mut views = client.attend(ReceiverStream::new(statuses)).await?.into_inner();
        let stopped = || Status::unavailable("it has stopped, or has dropped this worker");
        let mut view = views.message().await?.ok_or_else(stopped)?;
        let welcome = Arc::new(view.welcome.take().unwrap_or_default());
        self.dialler.reached();

        let heartbeat =
            Duration::try_from_secs_f32(welcome.heartbeat_seconds.max(0.05)).unwrap_or(Duration::MAX);
        let listen = async {
            loop {
                let latest = Arc::new(view);
                self.standing.send_if_modified(|standing| {
                    standing.records.retain(|record| record.step > latest.saved);
                    false
                });
                if matches!(latest.phase(), Phase::Finished | Phase::Failed) {
                    return Ok(latest);
                }
                self.contacts.send_replace(Some(Contact {
                    client: client.clone(),
                    welcome: welcome.clone(),
                    view: latest,
                }));
                view = views.message().await?.ok_or_else(stopped)?;
            }
        };
        tokio::select! {
            outcome = listen => outcome,
            never = tell(self.standing.subscribe(), out, heartbeat) => never,
        }
    }
}

/// Sends the status at each change and each heartbeat. If the stream breaks, its other half says why.
async fn tell<Never>(
    mut standing: watch::Receiver<Standing>,
    out: mpsc::Sender<v1::WorkerStatus>,
    heartbeat: Duration,
) -> Never {
    // The generation and step up to which records have been sent at work.
    let mut sent = (0, 0);
    loop {
        let status = {
            let Standing { status, records } = &*standing.borrow_and_update();
            let is_working = status.activity() == Activity::Working;
            let from = if is_working && sent.0 == status.generation { sent.1 } else { 0 };
            sent = (status.generation, records.last().filter(|_| is_working).map_or(0, |record| record.step));
            v1::WorkerStatus {
                records: records[records.partition_point(|record| record.step <= from)..].into(),
                memory_bytes: chessprint_telemetry::metrics::resident_bytes(),
                ..status.clone()
            }
        };
        let _ = out.send(status).await;
        let _ = tokio::time::timeout(heartbeat, standing.changed()).await;
    }
}
