//! The ingest service: encodes the games that a worker asks for, a little ahead of its needs.

use std::{future::pending, sync::Arc};

use anyhow::Result;
use bytes::Bytes;
use chessprint_dataset::Dataset;
use chessprint_proto::{
    CoordinatorAddress, CoordinatorConnector, HttpRoutes, MAX_MESSAGE, RpcResult, RpcStream, Transport,
    traced,
    v1::{self, Phase, ingest_server::IngestServer},
};
use chessprint_telemetry::metrics;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Request, Response, Status, Streaming};

use crate::windows;

/// Serves `dataset` on `listener`, and offers it to a coordinator as `address`, until that run ends.
pub async fn serve(
    dataset: Arc<Dataset>,
    listener: TcpListener,
    address: String,
    coordinator: CoordinatorAddress,
    transport: Transport,
) -> Result<()> {
    let request = v1::OfferRequest { address, fingerprint: dataset.fingerprint().into() };
    let service = IngestServer::new(Service { dataset }).max_encoding_message_size(MAX_MESSAGE);
    tokio::select! {
        ended = offer(CoordinatorConnector::new(transport.clone(), coordinator), request) => ended,
        served = transport.serve(service, HttpRoutes::new(), listener, pending()) => served,
    }
}

/// Offers again to each coordinator that takes the run up.
async fn offer(mut dialler: CoordinatorConnector, request: v1::OfferRequest) -> Result<()> {
    loop {
        let mut client = dialler.dial().await?;
        let attempt = async {
            let mut views = client.offer(request.clone()).await?.into_inner();
            while let Some(view) = views.message().await? {
                dialler.reached();
                if matches!(view.phase(), Phase::Finished | Phase::Failed) {
                    return Ok(());
                }
            }
            Err(Status::unavailable("it has stopped"))
        };
        match attempt.await {
            Ok(()) => return Ok(()),
            Err(status) => dialler.failed(status).await?,
        }
    }
}

struct Service {
    dataset: Arc<Dataset>,
}

#[tonic::async_trait]
impl v1::ingest_server::Ingest for Service {
    type StreamWindowsStream = RpcStream<v1::Windows>;

    async fn stream_windows(
        &self,
        request: Request<Streaming<v1::Shard>>,
    ) -> RpcResult<Self::StreamWindowsStream> {
        let span = traced(&request, tracing::trace_span!("windows"));
        let (mut shards, dataset) = (request.into_inner(), self.dataset.clone());
        // The queue holds answers that are still being made, so its bound is the back-pressure.
        let (answers, in_order) = mpsc::channel(2 * rayon::current_num_threads());
        tokio::spawn(async move {
            while let Some(shard) = shards.next().await {
                let ((done, answer), dataset, span) = (oneshot::channel(), dataset.clone(), span.clone());
                if answers.send(answer).await.is_err() {
                    break;
                }
                // Replaying games is CPU work, which stays off the runtime's threads.
                metrics::SHARDS_QUEUED.inc();
                rayon::spawn(move || {
                    drop(done.send(shard.and_then(|shard| span.in_scope(|| encode(&dataset, &shard)))));
                    metrics::SHARDS_QUEUED.dec();
                });
            }
        });
        let wait = |answer: oneshot::Receiver<_>| async {
            answer.await.unwrap_or_else(|_| Err(Status::internal("encoding stopped")))
        };
        Ok(Response::new(Box::pin(ReceiverStream::new(in_order).then(wait))))
    }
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
