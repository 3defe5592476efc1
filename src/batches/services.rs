//! Ingest services as the source of batches.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use chessprint_config::{Settings, Task, Train, misuse};
use chessprint_coordinator::SamplingIndex;
use chessprint_games::Windows;
use chessprint_proto::{
    Connection, MAX_MESSAGE, Transport, assemble, describe, is_wrong_token,
    v1::{self, ingest_client::IngestClient},
    within,
};
use chessprint_telemetry::Monitor;
use chessprint_trainer::{REFUSALS, fetch_windows};
use tokio::runtime::{self, Runtime};
use tonic::{Code, Status};

use crate::jobs::connections::parse_token;

/// Between attempts, while no service answers.
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// A service that has failed is asked again after this long, or sooner if all have.
const PASSED_OVER_FOR: Duration = Duration::from_secs(30);

type Client = IngestClient<Connection>;

/// Some services with one dataset.
pub struct Services {
    addresses: Vec<String>,
    transport: Transport,
    pub fingerprint: String,
}

/// Connections to them, for one thread.
pub struct ServiceClient<'a> {
    services: &'a Services,
    runtime: Runtime,
    replicas: RefCell<Vec<Replica>>,
    /// How long it goes on trying while none answers.
    patience: Duration,
}

struct Replica {
    client: Client,
    /// `None` if its last call succeeded.
    failed_at: Option<Instant>,
}

impl Services {
    /// Asks one of them what a sampler must know.
    pub fn find(
        addresses: &[String],
        token: Option<&str>,
        have_answered_before: bool,
        settings: &Settings,
    ) -> Result<(Self, SamplingIndex)> {
        if addresses.is_empty() {
            misuse!("give the address of at least one ingest service");
        }
        let token = token.map(|text| parse_token(text, "the request")).transpose()?;
        if let Some(url) = addresses.iter().find(|address| address.contains("://")) {
            misuse!("{url} is a URL: an ingest service's address is host:port");
        }
        let transport = Transport::new(&settings.services, token)?;
        let services = Self { addresses: addresses.into(), transport, fingerprint: String::new() };
        let deadlines = services.transport.deadlines();

        let mut client = services.connect()?;
        // A mistyped address should not be waited for as long as a service that restarts is.
        if !have_answered_before {
            client.patience = client.patience.min(deadlines.ping);
        }
        let (summary, split) = client.ask(0, async |client| {
            let summary = within(deadlines.call, client.describe(v1::Nothing {})).await?.into_inner();
            let split = match settings.task {
                Task::Style | Task::Moves => vec![0],
                Task::Outcome => {
                    let call = client.split_games(split_request(&settings.train));
                    let chunks = within(deadlines.storing(0), call).await?.into_inner();
                    bytemuck::pod_collect_to_vec(&assemble(chunks, deadlines.call, |_| Ok(())).await?.1)
                }
            };
            Ok((summary, split))
        })?;
        drop(client);

        let parts =
            split.split_first().and_then(|(&training, rows)| rows.split_at_checked(training as usize));
        let (training, validation) = parts.context("the ingest service sent a split that is cut off")?;
        let index = SamplingIndex {
            counts: summary.games_per_player,
            training: training.into(),
            validation: validation.into(),
        };
        Ok((Self { fingerprint: summary.fingerprint, ..services }, index))
    }

    pub fn connect(&self) -> Result<ServiceClient<'_>> {
        // A thread of its own answers the services' pings while nothing is asked.
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let mut replicas = Vec::new();
        for address in &self.addresses {
            let _entered = runtime.enter();
            let client = Client::new(self.transport.connect(address)?).max_decoding_message_size(MAX_MESSAGE);
            replicas.push(Replica { client, failed_at: None });
        }
        Ok(ServiceClient {
            services: self,
            runtime,
            replicas: replicas.into(),
            patience: self.transport.patience,
        })
    }
}

fn split_request(train: &Train) -> v1::SplitRequest {
    let Train { holdout, split_seed, test_since, reserve, .. } = *train;
    v1::SplitRequest { holdout, split_seed, test_since: test_since.into(), reserve }
}

impl ServiceClient<'_> {
    /// The windows of each shard. `turn` decides which service is asked first.
    pub fn windows(&self, shards: &[v1::Shard], turn: usize) -> Result<Vec<Windows>> {
        let Services { transport, fingerprint, .. } = self.services;
        let deadline = transport.deadlines().call;
        self.ask(turn, async |client| fetch_windows(client, shards, fingerprint, deadline).await)
    }

    /// Tries one service after another, until one answers or refuses.
    fn ask<T>(&self, mut turn: usize, call: impl AsyncFn(&mut Client) -> Result<T, Status>) -> Result<T> {
        let began = Instant::now();
        let mut replicas = self.replicas.borrow_mut();
        loop {
            Monitor::current().check()?;
            let mut in_turn = (0..replicas.len()).map(|offset| (turn + offset) % replicas.len());
            let sound = in_turn
                .find(|&index| replicas[index].failed_at.is_none_or(|at| at.elapsed() > PASSED_OVER_FOR));
            let index = sound.unwrap_or(turn % replicas.len());
            let replica = &mut replicas[index];
            let status = match self.runtime.block_on(call(&mut replica.client)) {
                Ok(answer) => {
                    replica.failed_at = None;
                    return Ok(answer);
                }
                Err(status) => status,
            };

            let service = format!("the ingest service at {}", self.services.addresses[index]);
            let cause = describe(&status);
            if is_wrong_token(&status) {
                misuse!("{service} refuses: {cause}");
            }
            if REFUSALS.contains(&status.code()) || status.code() == Code::Unimplemented {
                bail!("{service} refuses: {cause}");
            }
            if sound.is_none() && began.elapsed() > self.patience {
                bail!("{service} does not answer: {cause}");
            }
            if replica.failed_at.replace(Instant::now()).is_none() {
                tracing::warn!("{service} does not answer, and will be tried again: {cause}");
            }
            if sound.is_none() {
                std::thread::sleep(RETRY_DELAY);
            }
            turn = index + 1;
        }
    }
}
