//! The gRPC shell around the machine and the planner.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use bytes::Bytes;

use chessprint_proto::{
    RpcResult, RpcStream, assemble, chunks, reachable, traced,
    v1::{self, Label, View, Welcome},
};
use chessprint_store::{Checkpoints, Location, SavedModel};
use tokio::{
    sync::{Mutex, mpsc, oneshot, watch},
    task::block_in_place,
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Request, Response, Status, Streaming};

use crate::{hub::Hub, ledger::Entry, planner::Planner};

/// Of workers, and of ingest services.
const MAX_MEMBERS: usize = 4096;

pub struct Service {
    pub hub: Arc<Hub>,
    pub planner: Planner,
    pub steps: u64,
    pub welcome: Welcome,
    pub checkpoints: Checkpoints,
    pub init: Option<Location>,
    pub assets: Vec<(v1::Asset, Location)>,
    /// The files that are being downloaded, so that a whole team costs one copy of each.
    pub downloading: Mutex<HashMap<String, Weak<Vec<u8>>>>,
}

struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Service {
    fn admit(&self, generation: u64) -> Result<(), Status> {
        self.hub.apply(|state| state.machine.admits(generation)).map_err(Status::aborted)
    }

    /// No file is sent as no bytes.
    async fn send(&self, file: Option<&Location>) -> RpcResult<RpcStream<v1::Chunk>> {
        let (name, mut downloading) =
            (file.map(Location::to_string).unwrap_or_default(), self.downloading.lock().await);
        downloading.retain(|_, bytes| bytes.strong_count() > 0);
        let read = || block_in_place(|| file.map_or(Ok(Vec::new()), Location::read)).map(Arc::new);
        let bytes = downloading.get(&name).and_then(Weak::upgrade).map_or_else(read, Ok);
        let bytes = bytes.map_err(|error| Status::data_loss(format!("{error:#}")))?;
        downloading.insert(name, Arc::downgrade(&bytes));
        Ok(Response::new(Box::pin(chunks(Bytes::from_owner(Shared(bytes)), Label::default()).map(Ok))))
    }
}

/// Sends each view as `tailor` makes it, until the last or until the caller has gone.
async fn publish(
    mut views: watch::Receiver<View>,
    out: &mpsc::Sender<Result<View, Status>>,
    mut tailor: impl FnMut(&View) -> View,
) {
    loop {
        let view = tailor(&views.borrow_and_update());
        let is_last = view.has_ended();
        if out.send(Ok(view)).await.is_err() || is_last {
            return;
        }
        tokio::select! { _ = views.changed() => {}, () = out.closed() => return }
    }
}

#[tonic::async_trait]
impl v1::coordinator_server::Coordinator for Service {
    type OfferStream = ReceiverStream<Result<View, Status>>;
    type AttendStream = ReceiverStream<Result<View, Status>>;
    type DownloadStream = RpcStream<v1::Chunk>;
    type DownloadAssetStream = RpcStream<v1::Chunk>;

    async fn offer(&self, request: Request<v1::OfferRequest>) -> RpcResult<Self::OfferStream> {
        let (address, hub) = (reachable(&request.get_ref().address, &request)?, self.hub.clone());
        if request.get_ref().fingerprint != self.welcome.fingerprint {
            return Err(Status::failed_precondition("the run trains on another dataset"));
        }
        let has_room = hub.apply(|state| {
            let ingest = &mut state.machine.view.ingest;
            (ingest.len() < MAX_MEMBERS).then(|| ingest.push(address.clone()))
        });
        has_room.ok_or_else(|| Status::resource_exhausted("the run has too many ingest services"))?;
        let (out, stream) = mpsc::channel(1);
        tokio::spawn(async move {
            publish(hub.views.subscribe(), &out, |view| View { phase: view.phase, ..View::default() }).await;
            // One entry only: the service may have come back already, at the same address.
            hub.apply(|state| {
                let ingest = &mut state.machine.view.ingest;
                ingest.iter().position(|offered| *offered == address).map(|at| ingest.remove(at))
            });
        });
        Ok(Response::new(stream.into()))
    }

    async fn attend(
        &self,
        mut request: Request<Streaming<v1::WorkerStatus>>,
    ) -> RpcResult<Self::AttendStream> {
        let mut first = request.get_mut().message().await?.unwrap_or_default();
        let introduction = first
            .introduction
            .take()
            .filter(|introduction| introduction.name.len().max(introduction.device.len()) <= 256);
        let mut introduction =
            introduction.ok_or_else(|| Status::invalid_argument("a worker must introduce itself"))?;
        introduction.address = reachable(&introduction.address, &request)?;
        let (hub, name, (stay, dismissal)) =
            (self.hub.clone(), introduction.name.clone(), oneshot::channel());
        let joined = hub.apply(|state| {
            let id = (state.streams.len() < MAX_MEMBERS).then(|| state.machine.join(introduction.clone()))?;
            state.board.join(id, introduction);
            state.streams.insert(id, stay);
            state.machine.hear(id, first);
            Some(id)
        });
        let id = joined.ok_or_else(|| Status::resource_exhausted("the run has too many workers"))?;
        let (mut welcome, (out, stream)) =
            (Some(Welcome { you: id, ..self.welcome.clone() }), mpsc::channel(1));
        let mut statuses = request.into_inner();
        tokio::spawn(async move {
            let listen = async {
                while let Ok(Some(mut status)) = statuses.message().await {
                    hub.apply(|state| {
                        state.board.hear(id, &mut status);
                        state.machine.hear(id, status);
                    });
                }
            };
            let tell =
                publish(hub.views.subscribe(), &out, |view| View { welcome: welcome.take(), ..view.clone() });
            tokio::select! { () = listen => {}, () = tell => {}, _ = dismissal => {} }
            hub.apply(|state| {
                if state.streams.remove(&id).is_some() && !state.machine.view.has_ended() {
                    tracing::warn!("the worker {name} has gone");
                }
                state.board.part(id);
                state.machine.part(id);
            });
        });
        Ok(Response::new(stream.into()))
    }

    async fn get_plan(&self, request: Request<v1::PlanRequest>) -> RpcResult<v1::Plan> {
        let v1::PlanRequest { generation, step, part, first_shard, shards, is_validation } =
            request.into_inner();
        self.admit(generation)?;
        let shards = first_shard as usize..first_shard.saturating_add(shards) as usize;
        let plan = match step {
            0 => Some(self.planner.finish(part as usize)),
            _ if step > self.steps => None,
            _ if is_validation => self.planner.validation(part, shards),
            _ => self.planner.share(step, shards),
        };
        plan.map(Response::new).ok_or_else(|| Status::out_of_range("the run has no such step or shard"))
    }

    async fn download(&self, request: Request<v1::Generation>) -> RpcResult<Self::DownloadStream> {
        self.admit(request.get_ref().number)?;
        let saved = self.hub.views.borrow().saved;
        self.send(if saved > 0 { Some(self.checkpoints.at(saved)) } else { self.init.clone() }.as_ref()).await
    }

    async fn download_asset(&self, request: Request<v1::Asset>) -> RpcResult<Self::DownloadAssetStream> {
        let found = self.assets.iter().find(|(asset, _)| asset == request.get_ref());
        self.send(Some(&found.ok_or_else(|| Status::not_found("the run has no such asset"))?.1)).await
    }

    async fn get_status(&self, _: Request<v1::Nothing>) -> RpcResult<v1::RunStatus> {
        Ok(Response::new(self.hub.status()))
    }

    async fn upload(&self, request: Request<Streaming<v1::Chunk>>) -> RpcResult<v1::Nothing> {
        let span = traced(&request, tracing::debug_span!("save"));
        let (label, bytes) = assemble(request.into_inner(), |label| self.admit(label.generation)).await?;
        let info = block_in_place(|| SavedModel::verify(&bytes, "the upload"));
        if info.map_err(|error| Status::data_loss(format!("{error:#}")))?.step != label.step {
            return Err(Status::invalid_argument("the upload is not of the step on its label"));
        }
        let (done, written) = oneshot::channel();
        let admitted = self.hub.apply(|state| {
            let entry = Entry::Save { cargo: label.cargo(), step: label.step, bytes, done, span };
            state.machine.begin_saving(&label).map(|()| state.entries.push(entry))
        });
        admitted.map_err(Status::aborted)?;
        written
            .await
            .map(|()| Response::new(v1::Nothing {}))
            .map_err(|_| Status::aborted("it could not be saved"))
    }
}
