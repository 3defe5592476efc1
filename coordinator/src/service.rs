//! The coordinator's gRPC service: a thin layer over the state machine and the planner.

use std::sync::{Arc, OnceLock};

use chessprint_proto::{
    Deadlines, FITTING_STEP, RpcResult, RpcStream, assemble, chunks, reachable, traced,
    v1::{self, Introduction, View, Welcome, WorkerStatus},
    within,
};
use chessprint_store::{Checkpoints, Location, SavedModel};
use tokio::{
    sync::{mpsc, oneshot},
    task::block_in_place,
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    assets::StoredAsset,
    dispatcher::Dispatcher,
    downloads::Downloads,
    planner::Planner,
    preparation::VectorStore,
    status::Preparing,
    write_request::{Upload, WriteRequest},
};

/// The most workers that a run takes, and the most ingest services.
const MAX_MEMBERS: usize = 4096;
/// The longest name of a worker or of its device, in bytes.
const MAX_NAME_BYTES: usize = 256;

type ViewSender = mpsc::Sender<Result<View, Status>>;
type ViewStream = ReceiverStream<Result<View, Status>>;

pub struct CoordinatorService {
    pub dispatcher: Arc<Dispatcher>,
    /// Empty while the games are being split.
    pub planner: Arc<OnceLock<Planner>>,
    /// For moves with a style model.
    pub vectors: Option<VectorStore>,
    pub steps: u64,
    pub welcome: Welcome,
    pub checkpoints: Checkpoints,
    /// The model whose weights the run starts from.
    pub init: Option<Location>,
    pub assets: Vec<StoredAsset>,
    pub downloads: Downloads,
    pub deadlines: Deadlines,
}

#[tonic::async_trait]
impl v1::coordinator_server::Coordinator for CoordinatorService {
    type OfferStream = ViewStream;
    type AttendStream = ViewStream;
    type DownloadStream = RpcStream<v1::Chunk>;
    type DownloadAssetStream = RpcStream<v1::Chunk>;
    type DownloadVectorsStream = RpcStream<v1::Chunk>;

    /// An ingest service joins the run, for as long as it keeps the stream open.
    async fn offer(&self, request: Request<v1::OfferRequest>) -> RpcResult<Self::OfferStream> {
        let address = reachable(&request.get_ref().address, &request)?;
        if request.get_ref().fingerprint != self.welcome.fingerprint {
            return Err(Status::failed_precondition("the run trains on another dataset"));
        }
        self.add_ingest_service(address.clone())?;
        let (sender, views) = mpsc::channel(1);
        tokio::spawn(serve_ingest_service(self.dispatcher.clone(), address, sender));
        Ok(Response::new(views.into()))
    }

    /// A worker joins the run, for as long as it keeps the stream open.
    async fn attend(&self, mut request: Request<Streaming<WorkerStatus>>) -> RpcResult<Self::AttendStream> {
        let mut first_status =
            within(self.deadlines.call, request.get_mut().message()).await?.unwrap_or_default();
        let Some(mut introduction) = first_status.introduction.take().filter(has_short_names) else {
            return Err(Status::invalid_argument("a worker must introduce itself"));
        };
        introduction.address = reachable(&introduction.address, &request)?;
        let address = introduction.address.clone();
        let session = self.add_worker(introduction, first_status)?;
        let welcome = Welcome { you: session.id, address, ..self.welcome.clone() };
        let (sender, views) = mpsc::channel(1);
        tokio::spawn(session.serve(welcome, request.into_inner(), sender));
        Ok(Response::new(views.into()))
    }

    async fn get_plan(&self, request: Request<v1::PlanRequest>) -> RpcResult<v1::Plan> {
        let v1::PlanRequest { generation, step, part, first_shard, shards, is_validation } =
            request.into_inner();
        self.check_generation(generation)?;
        let planner =
            self.planner.get().ok_or_else(|| Status::unavailable("the run is still being prepared"))?;
        let shards = first_shard as usize..first_shard.saturating_add(shards) as usize;
        let plan = if step == FITTING_STEP {
            Some(planner.fitting_plan(part as usize))
        } else if step > self.steps {
            None
        } else if is_validation {
            planner.validation_plan(part, shards)
        } else {
            planner.training_plan(step, shards)
        };
        plan.map(Response::new).ok_or_else(|| Status::out_of_range("the run has no such step or shard"))
    }

    /// Sends the newest checkpoint, or else the model to start from, or else nothing.
    async fn download(&self, request: Request<v1::Generation>) -> RpcResult<Self::DownloadStream> {
        self.check_generation(request.get_ref().number)?;
        let saved_step = self.dispatcher.view().saved;
        let file = if saved_step > 0 { Some(self.checkpoints.at(saved_step)) } else { self.init.clone() };
        self.downloads.stream(file.as_ref()).await
    }

    async fn download_asset(&self, request: Request<v1::Asset>) -> RpcResult<Self::DownloadAssetStream> {
        let Some(asset) = self.assets.iter().find(|asset| asset.id == *request.get_ref()) else {
            return Err(Status::not_found("the run has no such asset"));
        };
        self.downloads.stream(Some(&asset.location)).await
    }

    async fn prepare(&self, request: Request<v1::Generation>) -> RpcResult<v1::Preparation> {
        let generation = request.get_ref().number;
        self.check_generation(generation)?;
        Ok(Response::new(match &self.vectors {
            Some(vectors) => vectors.claim(generation),
            None => v1::Preparation { is_done: self.planner.get().is_some(), ..v1::Preparation::default() },
        }))
    }

    async fn upload_vectors(&self, request: Request<v1::VectorBlock>) -> RpcResult<v1::Nothing> {
        let v1::VectorBlock { generation, block, values } = request.into_inner();
        self.check_generation(generation)?;
        let vectors = self.vectors()?;
        if !vectors.fits(block as usize, &values) {
            return Err(Status::invalid_argument("those are not the vectors of that block"));
        }
        if let Err(error) = block_in_place(|| vectors.save(block as usize, values)) {
            self.dispatcher.fail_to_write(&error);
            return Err(Status::aborted("it could not be saved"));
        }
        self.dispatcher.apply(|state| state.tracker.preparing(Preparing::of(vectors)));
        Ok(Response::new(v1::Nothing {}))
    }

    async fn download_vectors(
        &self,
        request: Request<v1::VectorRequest>,
    ) -> RpcResult<Self::DownloadVectorsStream> {
        let players = &request.get_ref().players;
        let vectors = self.vectors()?;
        if !players.is_sorted_by(|a, b| a < b)
            || players.last().is_some_and(|&last| last as usize >= vectors.players())
        {
            return Err(Status::out_of_range("the players must be the dataset's, in rising order"));
        }
        let values = block_in_place(|| vectors.vectors(players))
            .map_err(|error| Status::unavailable(format!("{error:#}")))?;
        let bytes = bytemuck::cast_slice(&values).to_vec();
        Ok(Response::new(Box::pin(chunks(bytes.into(), v1::Label::default()).map(Ok))))
    }

    async fn get_status(&self, _: Request<v1::Nothing>) -> RpcResult<v1::RunStatus> {
        Ok(Response::new(self.dispatcher.status()))
    }

    /// Receives a checkpoint or the final model, and answers once it is written.
    async fn upload(&self, request: Request<Streaming<v1::Chunk>>) -> RpcResult<v1::Nothing> {
        let span = traced(&request, tracing::debug_span!("save"));
        let admit = |label: &v1::Label| self.check_generation(label.generation);
        let (label, bytes) = assemble(request.into_inner(), self.deadlines.call, admit).await?;
        let info = block_in_place(|| SavedModel::verify(&bytes, "the upload"))
            .map_err(|error| Status::data_loss(format!("{error:#}")))?;
        if info.step != label.step {
            return Err(Status::invalid_argument("the upload is not of the step on its label"));
        }
        let (written, is_written) = oneshot::channel();
        self.queue_upload(&label, Upload { kind: label.cargo(), step: label.step, bytes, written, span })?;
        is_written.await.map_err(|_| Status::aborted("it could not be saved"))?;
        Ok(Response::new(v1::Nothing {}))
    }
}

impl CoordinatorService {
    fn check_generation(&self, generation: u64) -> Result<(), Status> {
        self.dispatcher.apply(|state| state.machine.check_generation(generation)).map_err(Status::aborted)
    }

    fn vectors(&self) -> Result<&VectorStore, Status> {
        self.vectors.as_ref().ok_or_else(|| Status::not_found("the run has no players' vectors"))
    }

    fn add_ingest_service(&self, address: String) -> Result<(), Status> {
        self.dispatcher.apply(|state| {
            let addresses = &mut state.machine.view.ingest;
            if addresses.len() >= MAX_MEMBERS {
                return Err(Status::resource_exhausted("the run has too many ingest services"));
            }
            state.tracker.ingest_joined(&address);
            addresses.push(address);
            Ok(())
        })
    }

    fn add_worker(
        &self,
        introduction: Introduction,
        first_status: WorkerStatus,
    ) -> Result<WorkerSession, Status> {
        let (keep_open, dismissal) = oneshot::channel();
        self.dispatcher.apply(|state| {
            if state.streams.len() >= MAX_MEMBERS {
                return Err(Status::resource_exhausted("the run has too many workers"));
            }
            let id = state.machine.join(introduction.clone());
            state.tracker.members.join(id, introduction);
            state.streams.insert(id, keep_open);
            state.machine.heartbeat(id, first_status);
            Ok(WorkerSession { dispatcher: self.dispatcher.clone(), id, dismissal })
        })
    }

    /// Hands the upload to the writer, if the state machine accepts it.
    fn queue_upload(&self, label: &v1::Label, upload: Upload) -> Result<(), Status> {
        self.dispatcher.apply(|state| {
            state.machine.begin_saving(label).map_err(Status::aborted)?;
            state.write_requests.push(WriteRequest::Save(upload));
            Ok(())
        })
    }
}

fn has_short_names(introduction: &Introduction) -> bool {
    introduction.name.len() <= MAX_NAME_BYTES && introduction.device.len() <= MAX_NAME_BYTES
}

/// One worker's stream.
struct WorkerSession {
    dispatcher: Arc<Dispatcher>,
    id: u64,
    /// Resolves when the state machine dismisses the worker.
    dismissal: oneshot::Receiver<()>,
}

impl WorkerSession {
    /// Receives statuses and sends views until either side ends the stream, and then removes the worker.
    async fn serve(self, welcome: Welcome, statuses: Streaming<WorkerStatus>, sender: ViewSender) {
        let Self { dispatcher, id, dismissal } = self;
        // Only the first view carries the welcome.
        let mut welcome = Some(welcome);
        tokio::select! {
            () = receive_statuses(&dispatcher, id, statuses) => {}
            () = send_views(&dispatcher, &sender, |view| View { welcome: welcome.take(), ..view.clone() }) => {}
            _ = dismissal => {}
        }
        dispatcher.apply(|state| {
            state.streams.remove(&id);
            state.tracker.members.disconnect(id);
            state.machine.disconnect(id);
        });
    }
}

async fn receive_statuses(dispatcher: &Dispatcher, id: u64, mut statuses: Streaming<WorkerStatus>) {
    while let Ok(Some(mut status)) = statuses.message().await {
        dispatcher.apply(|state| {
            state.tracker.heartbeat(id, &mut status, &state.machine.view);
            state.machine.heartbeat(id, status);
        });
    }
}

/// Tells an ingest service the run's phase until the stream ends, and then removes the service.
async fn serve_ingest_service(dispatcher: Arc<Dispatcher>, address: String, sender: ViewSender) {
    send_views(&dispatcher, &sender, |view| View {
        phase: view.phase,
        reason: view.reason.clone(),
        ..View::default()
    })
    .await;
    dispatcher.apply(|state| {
        // One entry only: the service may have come back already, at the same address.
        let addresses = &mut state.machine.view.ingest;
        if let Some(index) = addresses.iter().position(|offered| *offered == address) {
            addresses.remove(index);
        }
        state.tracker.ingest_lost(&address);
    });
}

/// Sends what `message_for` makes of each view, until the run has ended or the caller has gone.
async fn send_views(
    dispatcher: &Dispatcher,
    sender: &ViewSender,
    mut message_for: impl FnMut(&View) -> View,
) {
    let mut views = dispatcher.subscribe();
    loop {
        let view = message_for(&views.borrow_and_update());
        let is_last = view.has_ended();
        if sender.send(Ok(view)).await.is_err() || is_last {
            return;
        }
        tokio::select! {
            _ = views.changed() => {}
            () = sender.closed() => return,
        }
    }
}
