//! Plans from the coordinator become batches from the ingest service, ahead of their steps.

use anyhow::{Context, Result, ensure};
use chessprint_games::{Turn, Windows};
use chessprint_proto::{
    Connection, MAX_MESSAGE, explain,
    v1::{self, ingest_client::IngestClient},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use crate::Batch;

/// Starts fetching. At most `prefetch` batches wait in the queue, which holds back both services.
pub fn start(
    plans: Streaming<v1::Plan>,
    ingest: Connection,
    prefetch: usize,
) -> mpsc::Receiver<Result<Batch>> {
    let (batches, queue) = mpsc::channel(prefetch);
    tokio::spawn(async move {
        if let Err(error) = fetch(plans, ingest, &batches).await {
            let _ = batches.send(Err(error)).await;
        }
    });
    queue
}

async fn fetch(
    mut plans: Streaming<v1::Plan>,
    ingest: Connection,
    batches: &mpsc::Sender<Result<Batch>>,
) -> Result<()> {
    let ((requests, outgoing), (asked, mut awaited)) = (mpsc::channel(1), mpsc::channel(1));
    let mut client = IngestClient::new(ingest).max_decoding_message_size(MAX_MESSAGE);
    let mut answers = client
        .stream_windows(ReceiverStream::new(outgoing))
        .await
        .map_err(explain("the ingest service"))?
        .into_inner();

    // Asking runs a plan ahead of receiving, so that the service is never idle for a round trip.
    let ask = async move {
        while let Some(plan) = plans.message().await.map_err(explain("the coordinator"))? {
            ensure!(!plan.shards.is_empty(), "the coordinator sent an empty plan");
            asked.send(plan.clone()).await?;
            for shard in plan.shards {
                // If the service has gone, the receiving half says why.
                let _ = requests.send(shard).await;
            }
        }
        Ok(())
    };
    let receive = async {
        while let Some(plan) = awaited.recv().await {
            let mut shards = Vec::new();
            for shard in &plan.shards {
                let answer = answers.message().await.map_err(explain("the ingest service"))?;
                let windows =
                    answer.and_then(decode).filter(|windows| windows.lengths().len() == shard.picks.len());
                shards.push(
                    windows.context("the ingest service did not send the windows that were asked for")?,
                );
            }
            let batch = Batch::whole(plan.step, plan.players as usize, shards);
            batches.send(Ok(batch)).await.ok().context("training has stopped")?;
        }
        Ok(())
    };
    tokio::try_join!(ask, receive).map(drop)
}

fn decode(message: v1::Windows) -> Option<Windows> {
    let is_whole = message.turns.len().is_multiple_of(size_of::<Turn>());
    Windows::from_parts(bytemuck::pod_collect_to_vec(&message.turns), message.lengths).filter(|_| is_whole)
}
