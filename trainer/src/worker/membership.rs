//! Following the coordinator from generation to generation: halt while it forms a team, and train when in one.

use std::time::Duration;

use anyhow::Result;
use chessprint_config::{Runtime, Settings};
use chessprint_proto::v1::Phase;
use tokio::task::JoinHandle;

use super::{context::WorkerContext, runner::GenerationRunner, team_check};
use crate::{
    generation::{CoordinatorState, CoordinatorUpdates, Generation, GenerationEnded, RpcFailed},
    trainer::Trainer,
};

/// A failed call most often means that a peer has died. The coordinator is given this long to notice by itself.
const FAILURE_GRACE: Duration = Duration::from_secs(1);

/// Does what each view asks of the worker, until the stream to the coordinator ends.
pub fn follow_coordinator(worker: &WorkerContext, mut updates: CoordinatorUpdates) -> Result<()> {
    // The weights outlive a generation, so that the next one can go on from them.
    let mut trainer = None;
    let mut previous: Option<CoordinatorState> = None;
    let mut has_used_nccl = false;
    while let Some(coordinator) = worker.tokio.block_on(next_generation(&mut updates, previous.as_ref())) {
        let CoordinatorState { view, welcome, .. } = &coordinator;
        if previous.is_some_and(|previous| previous.welcome.run != welcome.run) {
            worker.discard_trainer(&mut trainer);
        }
        previous = Some(coordinator.clone());

        if view.phase() == Phase::Gathering {
            worker.mailbox.reset(view.generation);
            // A process joins only one NCCL team.
            if has_used_nccl {
                worker.status.set_leaving();
            }
            worker.status.set_halted(view.generation);
        } else if let Some(rank) = view.team.iter().position(|member| member.id == welcome.you) {
            has_used_nccl |= view.uses_nccl;
            let generation = Generation {
                tokio: worker.tokio.clone(),
                coordinator,
                rank,
                updates: updates.clone(),
                deadlines: worker.transport.deadlines(),
            };
            run_generation(worker, &generation, &mut trainer)?;
        } else if view.phase() == Phase::Training {
            team_check::check_until_generation_ends(worker, &coordinator, &updates);
        }
    }
    Ok(())
}

/// The first state that is of another generation or phase than `previous`. `None` once the stream has ended.
async fn next_generation(
    updates: &mut CoordinatorUpdates,
    previous: Option<&CoordinatorState>,
) -> Option<CoordinatorState> {
    let is_new =
        |state: &CoordinatorState| previous.is_none_or(|previous| !previous.is_same_generation(state));
    let latest = updates.wait_for(|latest| latest.as_ref().is_some_and(is_new)).await.ok()?;
    latest.clone()
}

/// Fails only with errors that no new generation could cure.
fn run_generation(
    worker: &WorkerContext,
    generation: &Generation,
    trainer: &mut Option<Trainer>,
) -> Result<()> {
    let mut settings = Settings::from_toml(&generation.coordinator.welcome.settings)?;
    let Runtime { checkpoint_steps, workers, .. } = settings.runtime;
    settings.runtime = Runtime { checkpoint_steps, workers, ..worker.runtime_settings.clone() };

    let watchdog = start_nccl_watchdog(worker, generation);
    let result = GenerationRunner { worker, generation, settings: &settings }.run(trainer);
    if let Some(watchdog) = watchdog {
        watchdog.abort();
    }

    let Err(error) = result else { return Ok(()) };
    if error.is::<GenerationEnded>() {
        return Ok(());
    }
    let RpcFailed { fault, unreachable } = error.downcast()?;
    if generation.is_running_after(FAILURE_GRACE) {
        if worker.warnings.allows(&fault) {
            tracing::warn!("cannot go on: {fault}");
        }
        worker.status.set_stuck(generation.number(), fault, unreachable);
    }
    Ok(())
}

/// A call to NCCL cannot be interrupted, and never returns if a peer has left. So unless it is aborted, the watchdog
/// ends the process one timeout after the generation has ended.
fn start_nccl_watchdog(worker: &WorkerContext, generation: &Generation) -> Option<JoinHandle<()>> {
    if !generation.view().uses_nccl {
        return None;
    }
    let exit = worker.exit_hook.clone()?;
    let generation = generation.clone();
    let timeout = worker.transport.timeout;
    Some(worker.tokio.spawn(async move {
        generation.ended().await;
        tokio::time::sleep(timeout).await;
        tracing::warn!("NCCL is waiting for a worker that has left");
        exit();
    }))
}
