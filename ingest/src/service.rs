//! The ingest service: encodes the games that a worker asks for, a little ahead of its needs.

use std::{future::pending, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use bytes::Bytes;
use chessprint_dataset::Dataset;
use chessprint_games::{Header, Span, Turn};
use chessprint_proto::{
    CoordinatorAddress, CoordinatorConnector, HttpRoutes, MAX_MESSAGE, MAX_PICKS, RpcResult, RpcStream,
    Transport, chunks, traced,
    v1::{self, Phase, ingest_server::IngestServer},
    within,
};
use chessprint_telemetry::metrics;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Request, Response, Status, Streaming};

use crate::{split_cache::SplitCache, windows::windows};

/// One stream may have this many shards in flight for each thread.
const SHARDS_PER_THREAD: usize = 2;

/// A whole game's plies, the position after them, its header and its length.
const LONGEST_WINDOW_BYTES: usize =
    (2 * Span::MAX_LENGTH as usize + 1) * size_of::<Turn>() + size_of::<Header>() + size_of::<u32>();
const _: () = assert!(MAX_PICKS * LONGEST_WINDOW_BYTES < MAX_MESSAGE, "every shard must fit in a message");

/// The windows of a shard that is still being encoded.
type PendingWindows = oneshot::Receiver<Result<v1::Windows, Status>>;

/// Serves `dataset` on `listener`, and offers it to a coordinator as `address`, until that run ends. It fails if
/// the run does, so that a launcher starts it again with the others.
pub async fn serve(
    dataset: Arc<Dataset>,
    listener: TcpListener,
    address: String,
    coordinator: CoordinatorAddress,
    transport: Transport,
) -> Result<()> {
    let request = v1::OfferRequest { address, fingerprint: dataset.fingerprint().into() };
    let connector = CoordinatorConnector::new(transport.clone(), coordinator);
    let deadline = transport.deadlines().call;
    tokio::select! {
        ended = offer_until_run_ends(connector, request, deadline) => ended,
        served = serve_alone(dataset, listener, transport) => served,
    }
}

/// Serves `dataset` on `listener` for ever, to callers who plan their own batches.
pub async fn serve_alone(dataset: Arc<Dataset>, listener: TcpListener, transport: Transport) -> Result<()> {
    let service = WindowService { splits: Arc::new(SplitCache::new(dataset.clone())), dataset };
    let service = IngestServer::new(service).max_encoding_message_size(MAX_MESSAGE);
    transport.serve(service, HttpRoutes::new(), listener, pending()).await
}

/// Registers with the run's coordinator, and again with each one that takes its place.
async fn offer_until_run_ends(
    mut connector: CoordinatorConnector,
    request: v1::OfferRequest,
    deadline: Duration,
) -> Result<()> {
    loop {
        let mut client = connector.dial().await?;
        let last_view = match within(deadline, client.offer(request.clone())).await {
            Ok(views) => wait_for_run_end(views.into_inner(), &mut connector).await,
            Err(status) => Err(status),
        };
        match last_view {
            Ok(view) => {
                ensure!(view.phase() == Phase::Finished, "the run has failed: {}", view.reason);
                return Ok(());
            }
            Err(status) => connector.failed(status).await?,
        }
    }
}

/// Returns the view in which the run has finished or failed. Fails if the coordinator goes away before that.
async fn wait_for_run_end(
    mut views: Streaming<v1::View>,
    connector: &mut CoordinatorConnector,
) -> Result<v1::View, Status> {
    while let Some(view) = views.message().await? {
        connector.reached();
        if matches!(view.phase(), Phase::Finished | Phase::Failed) {
            return Ok(view);
        }
    }
    Err(Status::unavailable("it has stopped"))
}

struct WindowService {
    dataset: Arc<Dataset>,
    splits: Arc<SplitCache>,
}

#[tonic::async_trait]
impl v1::ingest_server::Ingest for WindowService {
    type StreamWindowsStream = RpcStream<v1::Windows>;
    type SplitGamesStream = RpcStream<v1::Chunk>;

    async fn describe(&self, _: Request<v1::Nothing>) -> RpcResult<v1::DatasetSummary> {
        Ok(Response::new(v1::DatasetSummary {
            fingerprint: self.dataset.fingerprint().into(),
            games_per_player: self.dataset.games_per_player().into(),
        }))
    }

    async fn split_games(&self, request: Request<v1::SplitRequest>) -> RpcResult<Self::SplitGamesStream> {
        let splits = self.splits.clone();
        let made = tokio::task::spawn_blocking(move || splits.encoded(request.into_inner())).await;
        let bytes = made.map_err(|_| Status::internal("splitting the games stopped"))??;
        Ok(Response::new(Box::pin(chunks(bytes, v1::Label::default()).map(Ok))))
    }

    /// Encodes shards in parallel, and answers in the order of the requests.
    async fn stream_windows(
        &self,
        request: Request<Streaming<v1::Shard>>,
    ) -> RpcResult<Self::StreamWindowsStream> {
        let span = traced(&request, tracing::trace_span!("windows"));
        // The queue holds answers that are still being made, so its bound is the back-pressure.
        let (queue, answers) = mpsc::channel(SHARDS_PER_THREAD * rayon::current_num_threads());
        tokio::spawn(encode_all(request.into_inner(), self.dataset.clone(), queue, span));
        Ok(Response::new(Box::pin(ReceiverStream::new(answers).then(wait_for_windows))))
    }
}

/// Starts to encode each shard once `queue` has room for its answer.
async fn encode_all(
    mut shards: Streaming<v1::Shard>,
    dataset: Arc<Dataset>,
    queue: mpsc::Sender<PendingWindows>,
    span: tracing::Span,
) {
    while let Some(shard) = shards.next().await {
        let (sender, answer) = oneshot::channel();
        if queue.send(answer).await.is_err() {
            break;
        }
        let dataset = dataset.clone();
        let span = span.clone();
        metrics::SHARDS_QUEUED.inc();
        // Replaying games is CPU work, which stays off the runtime's threads.
        rayon::spawn(move || {
            let windows = shard.and_then(|shard| span.in_scope(|| encode(&dataset, &shard)));
            // Sending fails only if the worker has gone.
            let _ = sender.send(windows);
            metrics::SHARDS_QUEUED.dec();
        });
    }
}

async fn wait_for_windows(answer: PendingWindows) -> Result<v1::Windows, Status> {
    answer.await.unwrap_or_else(|_| Err(Status::internal("encoding stopped")))
}

#[tracing::instrument(level = "trace", skip_all, fields(games = shard.picks.len()))]
fn encode(dataset: &Dataset, shard: &v1::Shard) -> Result<v1::Windows, Status> {
    let windows = windows(dataset, shard)?;
    metrics::WINDOWS_SERVED_TOTAL.inc_by(shard.picks.len() as f64);
    metrics::BYTES_SERVED_TOTAL.inc_by(size_of_val(windows.turns()) as f64);
    Ok(v1::Windows {
        turns: Bytes::copy_from_slice(bytemuck::cast_slice(windows.turns())),
        lengths: windows.lengths().into(),
        fingerprint: dataset.fingerprint().into(),
        headers: Bytes::copy_from_slice(bytemuck::cast_slice(windows.headers())),
    })
}
