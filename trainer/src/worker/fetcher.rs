//! Fetching one batch: its plan from the coordinator, and then its games from an ingest service.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail, ensure};
use chessprint_games::{Header, Turn, Windows};
use chessprint_proto::{
    Connection, FITTING_STEP, MAX_MESSAGE, Transport, describe,
    v1::{self, ingest_client::IngestClient},
};
use chessprint_telemetry::traces;
use tokio::sync::Mutex;
use tonic::{Code, Status};
use tracing::Instrument;

use crate::{
    batch::{Batch, BatchInfo},
    generation::{COORDINATOR, Generation, rpc_failed},
};

/// Between attempts, once every replica has been tried.
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// A warning is logged after each run of this many failed attempts.
const ATTEMPTS_PER_WARNING: usize = 50;

pub struct BatchFetcher {
    pub generation: Generation,
    transport: Transport,
    /// By address.
    ingest_clients: Mutex<HashMap<String, IngestClient<Connection>>>,
}

impl BatchFetcher {
    pub fn new(generation: Generation, transport: Transport) -> Self {
        Self { generation, transport, ingest_clients: Mutex::default() }
    }

    /// `None` if the plan is empty.
    pub async fn fetch(&self, request: v1::PlanRequest) -> Result<Option<Batch>> {
        let mut coordinator = self.generation.coordinator_client();
        let plan = coordinator.get_plan(request).await.map_err(rpc_failed(COORDINATOR))?.into_inner();
        if plan.shards.is_empty() {
            return Ok(None);
        }
        let info = self.batch_info(&request, &plan);
        let is_post_training = request.step == FITTING_STEP;
        let is_as_asked = plan.shards.len() == request.shards as usize && info.games.end <= info.total_games;
        ensure!(is_post_training || is_as_asked, "the coordinator sent another plan than was asked for");

        // Round robin, so that steps and workers are spread over the replicas.
        let first_replica = request.step as usize + request.part as usize + self.generation.rank;
        let span = traces::under(&info.trace, tracing::trace_span!("fetch"));
        let shards = self.fetch_with_failover(&plan.shards, first_replica).instrument(span).await?;
        Ok(Some(Batch { info, shards }))
    }

    fn batch_info(&self, request: &v1::PlanRequest, plan: &v1::Plan) -> BatchInfo {
        let first_shard = request.first_shard as usize;
        let first_game = plan.first_game as usize;
        let games: usize = plan.shards.iter().map(|shard| shard.picks.len()).sum();
        BatchInfo {
            step: request.step,
            players: plan.players as usize,
            shards: first_shard..first_shard + plan.shards.len(),
            total_shards: self.generation.view().shards as usize,
            games: first_game..first_game + games,
            total_games: plan.all_games as usize,
            is_validation: request.is_validation,
            is_for_calibration: plan.is_for_calibration,
            trace: plan.trace.clone(),
        }
    }

    /// Tries one ingest replica after another for as long as the generation lasts, unless the dataset is damaged on
    /// them all.
    async fn fetch_with_failover(&self, shards: &[v1::Shard], first_replica: usize) -> Result<Vec<Windows>> {
        let mut attempts = 0;
        let mut damaged_in_a_row = 0;
        loop {
            let view = self.generation.latest_view()?;
            let replicas = &view.ingest;
            let fault = if replicas.is_empty() {
                "there is none".into()
            } else {
                let address = &replicas[(first_replica + attempts) % replicas.len()];
                let status = match self.fetch_from(address, shards).await {
                    Ok(windows) => return Ok(windows),
                    Err(status) => status,
                };
                damaged_in_a_row = if status.code() == Code::DataLoss { damaged_in_a_row + 1 } else { 0 };
                if damaged_in_a_row >= replicas.len() {
                    bail!("the ingest service at {address}: {}", describe(&status));
                }
                format!("{address}: {}", describe(&status))
            };
            attempts += 1;
            if attempts.is_multiple_of(ATTEMPTS_PER_WARNING) {
                tracing::warn!("waiting for an ingest service: {fault}");
            }
            if attempts >= replicas.len() {
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }

    /// The windows of each shard, from the ingest service at `address`.
    async fn fetch_from(&self, address: &str, shards: &[v1::Shard]) -> Result<Vec<Windows>, Status> {
        let mut client = self.ingest_client(address).await?;
        let mut answers = client.stream_windows(tokio_stream::iter(shards.to_vec())).await?.into_inner();
        let mut fetched = Vec::new();
        for shard in shards {
            let answer = answers.message().await?.ok_or_else(|| Status::unavailable("it stopped short"))?;
            if answer.fingerprint != self.generation.coordinator.welcome.fingerprint {
                return Err(Status::failed_precondition("it serves another dataset"));
            }
            let Some(windows) = decode_windows(answer, shard) else {
                return Err(Status::data_loss("it did not send the windows that were asked for"));
            };
            fetched.push(windows);
        }
        // Reading to the end closes the stream cleanly, where dropping it would reset it.
        answers.message().await?;
        Ok(fetched)
    }

    async fn ingest_client(&self, address: &str) -> Result<IngestClient<Connection>, Status> {
        let mut clients = self.ingest_clients.lock().await;
        if let Some(client) = clients.get(address) {
            return Ok(client.clone());
        }
        let connection =
            self.transport.connect(address).map_err(|error| Status::unavailable(error.to_string()))?;
        let client = IngestClient::new(connection).max_decoding_message_size(MAX_MESSAGE);
        clients.insert(address.into(), client.clone());
        Ok(client)
    }
}

/// `None` if the answer is malformed, or does not match the shard that was asked for.
fn decode_windows(answer: v1::Windows, shard: &v1::Shard) -> Option<Windows> {
    let v1::Windows { turns, lengths, headers, .. } = answer;
    let header_count = if shard.cut() == v1::Cut::OwnMoves { 0 } else { lengths.len() };
    let sizes_match = turns.len().is_multiple_of(size_of::<Turn>())
        && lengths.len() == shard.picks.len()
        && headers.len() == header_count * size_of::<Header>();
    if !sizes_match {
        return None;
    }
    let windows = Windows::from_parts(bytemuck::pod_collect_to_vec(&turns), lengths)?;
    windows.with_headers(bytemuck::pod_collect_to_vec(&headers))
}
