//! A member's share of what a run computes before its first step: the players' vectors, a block at a time.

use std::time::Duration;

use anyhow::{Result, ensure};
use chessprint_models::{StyleModel, moves::PlayerVectors};
use chessprint_proto::{v1, within};
use chessprint_store::Asset;
use rayon::prelude::*;

use super::{context::WorkerContext, fetcher::BatchFetcher, restore::download_asset};
use crate::generation::{Generation, GenerationEnded, coordinator_failed};

/// Between questions, while the rest is being done by others.
const POLL_PERIOD: Duration = Duration::from_millis(100);

/// Returns once the run is prepared.
#[tracing::instrument(name = "prepare", level = "debug", skip_all)]
pub fn prepare_run(worker: &WorkerContext, fetcher: &BatchFetcher) -> Result<()> {
    let generation = &fetcher.generation;
    // It is fetched only if there is a block to embed, and its memory is free again before the first step.
    let mut style = None;
    loop {
        let mut client = generation.coordinator_client();
        let call = client.prepare(v1::Generation { number: generation.number() });
        let preparation = generation.block_on(within(generation.deadlines.call, call))?;
        let v1::Preparation { is_done, block, shards } =
            preparation.map_err(coordinator_failed)?.into_inner();
        if is_done {
            return Ok(());
        }
        if shards.is_empty() {
            ensure!(generation.is_running_after(POLL_PERIOD), GenerationEnded);
            continue;
        }
        let style = match &mut style {
            Some(style) => style,
            None => style.insert(StyleModel::decode(
                &download_asset(generation, Asset::Style)?,
                "the style model",
                worker.model_context,
            )?),
        };
        let players = generation.block_on(fetcher.fetch_with_failover(&shards, block as usize))??;
        let by_player = players.par_iter().map(|games| {
            generation.latest_view()?;
            worker.status.begin_batch();
            PlayerVectors::embed(style, games)
        });
        upload(generation, block, by_player.collect::<Result<Vec<_>>>()?.concat())?;
    }
}

fn upload(generation: &Generation, block: u32, values: Vec<f32>) -> Result<()> {
    let deadline = generation.deadlines.storing(size_of_val(&values[..]));
    let mut client = generation.coordinator_client();
    let call = client.upload_vectors(v1::VectorBlock { generation: generation.number(), block, values });
    generation.block_on(within(deadline, call))?.map_err(coordinator_failed)?;
    Ok(())
}
