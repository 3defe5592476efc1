//! Bringing a worker to the state that its generation starts from: its own, a peer's or the coordinator's.

use anyhow::{Context, Result, ensure};
use chessprint_config::Settings;
use chessprint_proto::v1::{self, State};
use chessprint_store::{Asset, file};

use super::context::WorkerContext;
use crate::{
    exchange::GrpcExchange,
    footprint::{self, Role},
    generation::{Generation, coordinator_failed},
    trainer::Trainer,
};

/// Makes `kept_trainer` a trainer with the generation's starting state, and offers that state to any peer that will ask.
pub fn restore_trainer<'t>(
    worker: &WorkerContext,
    generation: &Generation,
    settings: &Settings,
    peers: &GrpcExchange<'_>,
    kept_trainer: &'t mut Option<Trainer>,
) -> Result<&'t mut Trainer> {
    let view = generation.view();
    if !view.team[generation.rank].has_state {
        worker.discard_trainer(kept_trainer);
        let is_on_gpu = worker.model_context.backend.gpu().is_some();
        footprint::check_fits(settings, if is_on_gpu { Role::GpuWorker } else { Role::CpuWorker })?;
        let assets = |asset| download_asset(generation, asset);
        let mut trainer = Trainer::new(settings, &assets, worker.model_context)?;
        let state = match state_source(&view.team, generation.rank) {
            Some(source) => peers.fetch_state(source)?,
            None => download_state(generation)?,
        };
        // A new run has no state to load, and keeps the weights from the seed.
        if !state.is_empty() || view.step > 0 {
            trainer.restore(&state, view.step)?;
        }
        *kept_trainer = Some(trainer);
    }
    let trainer =
        kept_trainer.as_mut().context("the coordinator counts on a state that this worker does not hold")?;
    worker.status.set_working(State { step: view.step, generation: view.generation });

    if is_state_source(&view.team, generation.rank) {
        worker.mailbox.offer_state(trainer.snapshot()?.encode()?.into());
    }
    Ok(trainer)
}

/// The rank from which `rank` would fetch the state, or `None` if no worker has it. The holders share the load.
fn state_source(team: &[v1::Member], rank: usize) -> Option<usize> {
    let holders: Vec<_> = (0..team.len()).filter(|&rank| team[rank].has_state).collect();
    if holders.is_empty() {
        return None;
    }
    Some(holders[rank % holders.len()])
}

/// Whether any worker will fetch the state from `rank`.
fn is_state_source(team: &[v1::Member], rank: usize) -> bool {
    (0..team.len()).any(|other| !team[other].has_state && state_source(team, other) == Some(rank))
}

/// The checkpoint or model that the generation starts from. It is empty if the weights come from the seed.
fn download_state(generation: &Generation) -> Result<Vec<u8>> {
    let mut client = generation.coordinator_client();
    generation.download(client.download(v1::Generation { number: generation.number() }), coordinator_failed)
}

pub fn download_asset(generation: &Generation, asset: Asset) -> Result<Vec<u8>> {
    let name = asset.name();
    let listed = generation.coordinator.welcome.assets.iter().find(|listed| listed.name == name);
    let listed = listed.with_context(|| format!("the coordinator has no {name}"))?;
    let mut client = generation.coordinator_client();
    let bytes = generation.download(client.download_asset(listed.clone()), coordinator_failed)?;
    ensure!(file::checksum(&bytes) == listed.checksum, "the run's {name} is damaged");
    Ok(bytes)
}
