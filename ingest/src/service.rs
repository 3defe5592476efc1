//! The ingest service: encodes the games that a worker asks for, a little ahead of its needs.

use std::{pin::Pin, sync::Arc};

use anyhow::{Context, Result};
use bytes::Bytes;
use chessprint_dataset::Dataset;
use chessprint_games::{Game, Span, Windows};
use chessprint_proto::{
    Check, MAX_MESSAGE, MAX_PICKS, Token, VERSION, connect, explain,
    v1::{self, coordinator_client::CoordinatorClient, ingest_server::IngestServer},
};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tokio_stream::{Stream, StreamExt, wrappers::ReceiverStream};
use tonic::{Request, Response, Status, Streaming, service::interceptor::InterceptedService};

/// Serves `dataset` on `listener`, and offers it to a coordinator as `address`, until that run ends.
pub async fn serve(
    dataset: Arc<Dataset>,
    listener: TcpListener,
    address: String,
    coordinator: &str,
    token: Token,
) -> Result<()> {
    let offer =
        v1::OfferRequest { version: VERSION.into(), address, fingerprint: dataset.fingerprint().into() };
    let run = async {
        let mut client = CoordinatorClient::new(connect(coordinator, &token).await?);
        let mut lease = client.offer(offer).await.map_err(explain("the coordinator"))?.into_inner();
        lease.message().await.map(drop).map_err(explain("the coordinator"))
    };
    let service = IngestServer::new(Service { dataset }).max_encoding_message_size(MAX_MESSAGE);
    let server =
        chessprint_proto::server().add_service(InterceptedService::new(service, Check(token.clone())));
    tokio::select! {
        ended = run => ended,
        served = server.serve_with_incoming(chessprint_proto::incoming(listener)) => served.context("the ingest service failed"),
    }
}

struct Service {
    dataset: Arc<Dataset>,
}

#[tonic::async_trait]
impl v1::ingest_server::Ingest for Service {
    type StreamWindowsStream = Pin<Box<dyn Stream<Item = Result<v1::Windows, Status>> + Send>>;

    async fn stream_windows(
        &self,
        request: Request<Streaming<v1::Shard>>,
    ) -> Result<Response<Self::StreamWindowsStream>, Status> {
        let (mut shards, dataset) = (request.into_inner(), self.dataset.clone());
        // The queue holds answers that are still being made, so its bound is the back-pressure.
        let (answers, in_order) = mpsc::channel(2 * rayon::current_num_threads());
        tokio::spawn(async move {
            while let Some(shard) = shards.next().await {
                let ((done, answer), dataset) = (oneshot::channel(), dataset.clone());
                if answers.send(answer).await.is_err() {
                    break;
                }
                // Replaying games is CPU work, which stays off the runtime's threads.
                rayon::spawn(move || drop(done.send(shard.and_then(|shard| encode(&dataset, &shard)))));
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
    if shard.picks.len() > MAX_PICKS {
        return Err(Status::invalid_argument(format!("a shard holds at most {MAX_PICKS} games")));
    }
    let (mut windows, mut clocks) = (Windows::default(), Vec::new());
    for pick in &shard.picks {
        let found = dataset.game(pick.player as usize, pick.ordinal);
        let (game, side) = found.map_err(|error| Status::failed_precondition(format!("{error:#}")))?;
        clocks.clear();
        match shard.clocks() {
            v1::Clocks::AsRecorded => clocks.extend_from_slice(game.clocks),
            v1::Clocks::WholeSeconds => {
                clocks.extend(game.clocks.iter().map(|clock| clock.to_whole_seconds()))
            }
            v1::Clocks::Hidden => {}
        }
        let span = Span { skip: 0, length: shard.window, place: pick.place };
        windows
            .push(&Game { clocks: &clocks, ..game }, side, span)
            .map_err(|error| Status::data_loss(error.to_string()))?;
    }
    Ok(v1::Windows {
        turns: Bytes::copy_from_slice(bytemuck::cast_slice(windows.turns())),
        lengths: windows.lengths().into(),
    })
}
