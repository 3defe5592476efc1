//! A spare's check that it could work with the team. The coordinator admits it only once that has passed.

use chessprint_proto::{describe, v1, within};
use futures_util::future::join_all;
use tonic::Status;

use super::context::WorkerContext;
use crate::{
    exchange::ping,
    generation::{CoordinatorState, CoordinatorUpdates},
};

/// Checks again and again, until the generation ends. It runs on the thread that computes, so that a worker which has
/// hung there never passes.
pub fn check_until_generation_ends(
    worker: &WorkerContext,
    coordinator: &CoordinatorState,
    updates: &CoordinatorUpdates,
) {
    let deadlines = worker.transport.deadlines();
    let check_repeatedly = async {
        loop {
            let ingest =
                updates.borrow().as_ref().map(|latest| latest.view.ingest.clone()).unwrap_or_default();
            let outcome = tokio::try_join!(check_members(worker, coordinator), check_ingest(worker, &ingest));
            let fault = outcome.err().unwrap_or_default();
            let pause = if fault.is_empty() { deadlines.call } else { deadlines.ping / 5 };
            if !fault.is_empty() && worker.warnings.allows("check") {
                tracing::warn!("cannot join the team: {fault}");
            }
            worker.status.set_check(v1::TeamCheck { generation: coordinator.view.generation, fault });
            tokio::time::sleep(pause).await;
        }
    };
    worker.tokio.block_on(async {
        tokio::select! {
            () = coordinator.ended(updates.clone()) => {}
            () = check_repeatedly => {}
        }
    });
}

/// Each member must answer, and be able to call back.
async fn check_members(worker: &WorkerContext, coordinator: &CoordinatorState) -> Result<(), String> {
    let team = &coordinator.view.team;
    let pings =
        team.iter().map(|member| ping(&worker.transport, &member.address, &coordinator.welcome.address));
    for (member, outcome) in team.iter().zip(join_all(pings).await) {
        outcome.map_err(|status| format!("the worker at {}: {}", member.address, describe(&status)))?;
    }
    Ok(())
}

/// One of the ingest services must answer, if there are any.
async fn check_ingest(worker: &WorkerContext, addresses: &[String]) -> Result<(), String> {
    let mut outcome = Ok(());
    for address in addresses {
        let answer = within(worker.transport.deadlines().ping, ask_for_nothing(worker, address)).await;
        worker.replicas.record(address, &answer);
        outcome = answer.map_err(|status| format!("the ingest service at {address}: {}", describe(&status)));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

async fn ask_for_nothing(worker: &WorkerContext, address: &str) -> Result<(), Status> {
    let mut client = worker.replicas.client(address)?;
    client.stream_windows(tokio_stream::empty()).await?.into_inner().message().await?;
    Ok(())
}
