//! Plans from the coordinator become batches from the ingest services, ahead of their steps.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use chessprint_games::{Header, Turn, Windows};
use chessprint_proto::{
    Connection, MAX_MESSAGE, Transport, describe,
    v1::{self, ingest_client::IngestClient},
};
use chessprint_telemetry::traces;
use tokio::{
    sync::{Mutex, oneshot},
    task::JoinHandle,
};
use tonic::{Code, Status};
use tracing::Instrument;

use crate::{
    Batch,
    task::StepShare,
    term::{Term, stuck},
};

const RETRY: Duration = Duration::from_millis(200);
/// After so many tries in a row, and again at each multiple, the wait is reported.
const TRIES_TO_WARN: usize = 50;

type Prepare<T> = dyn Fn(Batch) -> Result<T> + Send + Sync;

/// Batches in order. At most `prefetch` are under way or ready, which holds back both services.
pub struct Feed<T> {
    source: Arc<Source>,
    requests: Box<dyn Iterator<Item = v1::PlanRequest>>,
    prepare: Arc<Prepare<T>>,
    ahead: VecDeque<JoinHandle<Result<Option<T>>>>,
}

struct Source {
    term: Term,
    transport: Transport,
    /// By address.
    clients: Mutex<Vec<(String, IngestClient<Connection>)>>,
}

impl<T: Send + 'static> Feed<T> {
    /// Each batch goes through `prepare` on the computing threads. It ends with `requests`, or at an empty plan.
    pub fn start(
        term: &Term,
        transport: &Transport,
        requests: impl Iterator<Item = v1::PlanRequest> + 'static,
        prefetch: usize,
        prepare: impl Fn(Batch) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let source =
            Arc::new(Source { term: term.clone(), transport: transport.clone(), clients: Mutex::default() });
        let mut feed =
            Self { source, requests: Box::new(requests), prepare: Arc::new(prepare), ahead: VecDeque::new() };
        (0..prefetch).for_each(|_| feed.ask());
        feed
    }

    /// How many could be taken without waiting.
    pub fn ready(&self) -> usize {
        self.ahead.iter().take_while(|batch| batch.is_finished()).count()
    }

    fn ask(&mut self) {
        let Some(request) = self.requests.next() else { return };
        let (source, prepare) = (self.source.clone(), self.prepare.clone());
        self.ahead.push_back(self.source.term.network.spawn(async move {
            let Some(batch) = source.fetch(request).await? else { return Ok(None) };
            let (done, prepared) = oneshot::channel();
            rayon::spawn(move || drop(done.send(prepare(batch))));
            prepared.await?.map(Some)
        }));
    }
}

impl<T: Send + 'static> Iterator for Feed<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let outcome = self.source.term.wait(self.ahead.front_mut()?);
        self.ahead.pop_front().inspect(JoinHandle::abort);
        self.ask();
        outcome.and_then(|joined| joined?).transpose()
    }
}

impl<T> Drop for Feed<T> {
    fn drop(&mut self) {
        self.ahead.iter().for_each(JoinHandle::abort);
    }
}

impl Source {
    async fn fetch(&self, request: v1::PlanRequest) -> Result<Option<Batch>> {
        let plan = self.term.contact.client.clone().get_plan(request).await;
        let plan = plan.map_err(stuck("the coordinator"))?.into_inner();
        if plan.shards.is_empty() {
            return Ok(None);
        }
        let (first, games) =
            (plan.first_game as usize, plan.shards.iter().map(|shard| shard.picks.len()).sum::<usize>());
        let share = StepShare {
            step: request.step,
            players: plan.players as usize,
            shards: request.first_shard as usize..request.first_shard as usize + plan.shards.len(),
            all_shards: self.term.view().shards as usize,
            games: first..first + games,
            all_games: plan.all_games as usize,
            is_validation: request.is_validation,
            is_for_calibration: plan.is_for_calibration,
            trace: plan.trace,
        };
        let is_as_asked = plan.shards.len() == request.shards as usize && share.games.end <= share.all_games;
        ensure!(request.step == 0 || is_as_asked, "the coordinator sent another plan than was asked for");
        let (turn, span) =
            (request.step as usize + request.part as usize + self.term.rank, tracing::trace_span!("fetch"));
        let shards = self.encoded(&plan.shards, turn).instrument(traces::under(&share.trace, span)).await?;
        Ok(Some(Batch { share, shards }))
    }

    /// Replicas take turns. If one fails the next is tried, for as long as the generation lasts, unless the
    /// dataset is damaged on them all.
    async fn encoded(&self, shards: &[v1::Shard], turn: usize) -> Result<Vec<Windows>> {
        let (mut attempt, mut damaged) = (0, 0);
        loop {
            let replicas = self.term.latest()?.view.ingest.clone();
            let fault = match replicas.get((turn + attempt) % replicas.len().max(1)) {
                None => "there is none".into(),
                Some(address) => match self.windows(address, shards).await {
                    Ok(windows) => return Ok(windows),
                    Err(status) if status.code() == Code::DataLoss && damaged + 1 >= replicas.len() => {
                        bail!("the ingest service at {address}: {}", describe(&status))
                    }
                    Err(status) => {
                        damaged = if status.code() == Code::DataLoss { damaged + 1 } else { 0 };
                        format!("{address}: {}", describe(&status))
                    }
                },
            };
            attempt += 1;
            if attempt.is_multiple_of(TRIES_TO_WARN) {
                tracing::warn!("waiting for an ingest service: {fault}");
            }
            if attempt >= replicas.len() {
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    async fn windows(&self, address: &str, shards: &[v1::Shard]) -> Result<Vec<Windows>, Status> {
        let mut answers = self
            .client(address)
            .await?
            .stream_windows(tokio_stream::iter(shards.to_vec()))
            .await?
            .into_inner();
        let mut all = Vec::new();
        for shard in shards {
            let v1::Windows { turns, lengths, fingerprint, headers } =
                answers.message().await?.ok_or_else(|| Status::unavailable("it stopped short"))?;
            if fingerprint != self.term.contact.welcome.fingerprint {
                return Err(Status::failed_precondition("it serves another dataset"));
            }
            let fits = turns.len().is_multiple_of(size_of::<Turn>())
                && lengths.len() == shard.picks.len()
                && headers.len()
                    == if shard.cut() == v1::Cut::OwnMoves { 0 } else { lengths.len() * size_of::<Header>() };
            let windows = Windows::from_parts(bytemuck::pod_collect_to_vec(&turns), lengths).filter(|_| fits);
            let windows =
                windows.and_then(|windows| windows.with_headers(bytemuck::pod_collect_to_vec(&headers)));
            all.push(
                windows
                    .ok_or_else(|| Status::data_loss("it did not send the windows that were asked for"))?,
            );
        }
        // Reading to the end closes the stream in good order, where dropping it would reset it.
        answers.message().await.map(|_| all)
    }

    async fn client(&self, address: &str) -> Result<IngestClient<Connection>, Status> {
        let mut clients = self.clients.lock().await;
        if let Some((_, client)) = clients.iter().find(|(known, _)| known == address) {
            return Ok(client.clone());
        }
        let connection =
            self.transport.connect(address).map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(clients
            .push_mut((address.into(), IngestClient::new(connection).max_decoding_message_size(MAX_MESSAGE)))
            .1
            .clone())
    }
}
