//! Fetching one batch: its plan from the coordinator, and then its games from an ingest service and any players' vectors.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use chessprint_games::Windows;
use chessprint_models::moves::PlayerVectors;
use chessprint_proto::{FITTING_STEP, assemble, v1, within};
use chessprint_store::VECTOR_FOLDS;
use chessprint_telemetry::traces;
use tonic::{Code, Status};
use tracing::Instrument;

use super::replicas::IngestReplicas;
use crate::{
    batch::{Batch, BatchInfo},
    generation::{Generation, RpcFailed, coordinator_failed},
    windows::{REFUSALS, fetch_windows},
};

/// Between attempts, while no replica is sound.
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// A batch's deadline doubles whenever it is missed, so that a service which is only slow is waited for in the end.
const MAX_DOUBLINGS: u32 = 6;

#[derive(Clone)]
pub struct BatchFetcher {
    pub generation: Generation,
    pub replicas: Arc<IngestReplicas>,
    /// `None` unless the run has vectors of its players.
    pub vector_width: Option<usize>,
}

impl BatchFetcher {
    /// `None` if the plan is empty.
    pub async fn fetch(&self, request: v1::PlanRequest) -> Result<Option<Batch>> {
        let mut coordinator = self.generation.coordinator_client();
        let plan = within(self.generation.deadlines.call, coordinator.get_plan(request)).await;
        let plan = plan.map_err(coordinator_failed)?.into_inner();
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
        let windows = self.fetch_with_failover(&plan.shards, first_replica).instrument(span);
        let (shards, vectors) = tokio::try_join!(windows, self.fetch_vectors(&plan))?;
        Ok(Some(Batch { info, shards, vectors }))
    }

    /// Those of the plan's players, if the run has any.
    async fn fetch_vectors(&self, plan: &v1::Plan) -> Result<PlayerVectors> {
        let Some(width) = self.vector_width else { return Ok(PlayerVectors::default()) };
        let mut players: Vec<_> =
            plan.shards.iter().flat_map(|shard| &shard.picks).map(|pick| pick.player).collect();
        players.sort_unstable();
        players.dedup();
        let deadlines = self.generation.deadlines;
        let mut coordinator = self.generation.coordinator_client();
        let call = coordinator.download_vectors(v1::VectorRequest { players: players.clone() });
        let chunks = within(deadlines.storing(0), call).await.map_err(coordinator_failed)?.into_inner();
        let (_label, bytes) =
            assemble(chunks, deadlines.call, |_| Ok(())).await.map_err(coordinator_failed)?;
        let is_as_asked = bytes.len() == players.len() * VECTOR_FOLDS * width * size_of::<f32>();
        ensure!(is_as_asked, "the coordinator sent other vectors than were asked for");
        Ok(PlayerVectors { players, values: bytemuck::pod_collect_to_vec(&bytes) })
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

    /// Tries one ingest replica after another for as long as the generation lasts, unless they all refuse.
    pub async fn fetch_with_failover(&self, shards: &[v1::Shard], mut turn: usize) -> Result<Vec<Windows>> {
        let began = Instant::now();
        let mut refusals: HashMap<String, Status> = HashMap::new();
        let mut doublings = 0;
        loop {
            let view = self.generation.latest_view()?;
            self.replicas.keep_only(&view.ingest);
            self.try_those_passed_over(&shards[0]);
            let Some(address) = self.choose(&view.ingest, &refusals, turn) else {
                if let Some((address, refusal)) =
                    view.ingest.first().and_then(|first| refusals.get_key_value(first))
                {
                    return Err(RpcFailed::new(&format!("the ingest service at {address}"), refusal).into());
                }
                if began.elapsed() > self.generation.deadlines.ping && self.replicas.warnings.allows("none") {
                    tracing::warn!("waiting for an ingest service: there is none");
                }
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            };
            if self.replicas.is_passed_over(address) {
                tokio::time::sleep(RETRY_DELAY).await;
            }
            let deadline = self.generation.deadlines.ping * (1 << doublings);
            match self.fetch_from(address, shards, deadline).await {
                Ok(windows) => return Ok(windows),
                Err(status) if status.code() == Code::DeadlineExceeded => {
                    doublings = MAX_DOUBLINGS.min(doublings + 1)
                }
                Err(status) if REFUSALS.contains(&status.code()) => {
                    refusals.insert(address.clone(), status);
                }
                Err(_) => {}
            }
            turn += 1;
        }
    }

    /// In turn among the sound replicas, or else among all that have not refused. `None` if there is no such.
    fn choose<'a>(
        &self,
        listed: &'a [String],
        refusals: &HashMap<String, Status>,
        turn: usize,
    ) -> Option<&'a String> {
        let willing: Vec<_> = listed.iter().filter(|address| !refusals.contains_key(*address)).collect();
        let sound: Vec<_> =
            willing.iter().copied().filter(|address| !self.replicas.is_passed_over(address)).collect();
        let choices = if sound.is_empty() { willing } else { sound };
        choices.get(turn.checked_rem(choices.len())?).copied()
    }

    /// Asks for a shard in the background, so that no step waits to learn that a replica is still hung.
    fn try_those_passed_over(&self, shard: &v1::Shard) {
        for address in self.replicas.due_for_trial() {
            let fetcher = self.clone();
            let shards = [shard.clone()];
            tokio::spawn(async move {
                let _ = fetcher.fetch_from(&address, &shards, fetcher.generation.deadlines.ping).await;
            });
        }
    }

    /// The windows of each shard, from the ingest service at `address`. Each answer must come within `deadline`.
    async fn fetch_from(
        &self,
        address: &str,
        shards: &[v1::Shard],
        deadline: Duration,
    ) -> Result<Vec<Windows>, Status> {
        let fingerprint = &self.generation.coordinator.welcome.fingerprint;
        let outcome = match self.replicas.client(address) {
            Ok(mut client) => fetch_windows(&mut client, shards, fingerprint, deadline).await,
            Err(status) => Err(status),
        };
        self.replicas.record(address, &outcome);
        outcome
    }
}
