//! The worker's loop: join, restore, step until told otherwise, finish.

use std::{iter, time::Instant};

use anyhow::{Context, Result};
use chessprint_models::Backend;
use chessprint_proto::{
    Connection, MAX_MESSAGE, Token, VERSION, chunks, connect, explain,
    v1::{self, coordinator_client::CoordinatorClient},
};
use chessprint_store::{Settings, StepRecord, settings::Runtime};
use tokio::runtime::Handle;

use crate::{Trainer, feed};

const PEER: &str = "the coordinator";

/// Works for the coordinator at `address` until its run finishes or stops.
///
/// This computes on the calling thread and rayon's; `network` only moves messages.
pub fn work(
    network: &Handle,
    address: &str,
    token: &Token,
    backend: Backend,
    runtime: &Runtime,
) -> Result<()> {
    let (mut link, assignment) = network.block_on(Link::join(address, token))?;
    let settings = Settings { runtime: runtime.clone(), ..Settings::from_toml(&assignment.settings)? };
    let mut trainer = Trainer::new(&settings, backend)?;
    let state = network.block_on(link.download())?;
    if !state.is_empty() {
        trainer.restore(&state, assignment.step)?;
    }
    drop(state);
    let mut batches = network.block_on(async {
        anyhow::Ok(feed::start(
            link.plans().await?,
            connect(&assignment.ingest_address, token).await?,
            runtime.prefetch,
        ))
    })?;

    for step in assignment.step + 1..=settings.train.steps {
        let _span = tracing::debug_span!("step", step).entered();
        let began = Instant::now();
        let batch = tracing::trace_span!("fetch").in_scope(|| batches.blocking_recv()).transpose()?;
        let batch = batch
            .filter(|batch| batch.share.step == step)
            .with_context(|| format!("{PEER} sent no plan for step {step}"))?;
        let wait_seconds = began.elapsed().as_secs_f32();
        let record = trainer.step(&trainer.stager().stage(&batch)?, &mut crate::Alone)?;
        let directive = network.block_on(link.report(StepRecord {
            seconds: record.seconds + wait_seconds,
            wait_seconds,
            ..record
        }))?;
        if directive.checkpoint {
            network.block_on(link.upload(trainer.snapshot()?.encode()?, false))?;
        }
        if directive.stop {
            return Ok(());
        }
    }
    let model = trainer.finish(&mut iter::from_fn(|| batches.blocking_recv()))?;
    network.block_on(link.upload(model.encode()?, true))
}

/// The calls to the coordinator of one generation.
struct Link {
    client: CoordinatorClient<Connection>,
    generation: u64,
}

impl Link {
    async fn join(address: &str, token: &Token) -> Result<(Self, v1::Assignment)> {
        let mut client =
            CoordinatorClient::new(connect(address, token).await?).max_decoding_message_size(MAX_MESSAGE);
        let assignment = client
            .join(v1::JoinRequest { version: VERSION.into() })
            .await
            .map_err(explain(PEER))?
            .into_inner();
        Ok((Self { client, generation: assignment.generation }, assignment))
    }

    async fn download(&mut self) -> Result<Vec<u8>> {
        let mut chunks = self
            .client
            .download(v1::Generation { number: self.generation })
            .await
            .map_err(explain(PEER))?
            .into_inner();
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.message().await.map_err(explain(PEER))? {
            bytes.extend_from_slice(&chunk.data);
        }
        Ok(bytes)
    }

    async fn plans(&mut self) -> Result<tonic::Streaming<v1::Plan>> {
        Ok(self
            .client
            .stream_plans(v1::Generation { number: self.generation })
            .await
            .map_err(explain(PEER))?
            .into_inner())
    }

    async fn report(&mut self, record: StepRecord) -> Result<v1::Directive> {
        let StepRecord { step, loss, accuracy, gradient_norm, learning_rate, seconds, wait_seconds } = record;
        let generation = self.generation;
        let report = v1::StepReport {
            generation,
            step,
            loss,
            accuracy,
            gradient_norm,
            learning_rate,
            seconds,
            wait_seconds,
        };
        Ok(self.client.report(report).await.map_err(explain(PEER))?.into_inner())
    }

    async fn upload(&mut self, file: Vec<u8>, is_model: bool) -> Result<()> {
        self.client
            .upload(tokio_stream::iter(chunks(file, self.generation, is_model)))
            .await
            .map(drop)
            .map_err(explain(PEER))
    }
}
