//! A local run's workers as threads of this process.

use std::{future::pending, thread, time::Duration};

use anyhow::{Context, Result};
use chessprint_config as config;
use chessprint_coordinator::Ending;
use chessprint_proto::CoordinatorAddress;
use chessprint_telemetry::{CancelToken, Monitor};
use chessprint_trainer::{Worker, worker_name};
use futures_util::future::try_join_all;
use tokio::{
    runtime::Runtime,
    sync::{oneshot, watch},
};

use super::{LocalRun, local::LOOPBACK};
use crate::{Options, jobs::connections::listen};

/// How often the cancel token is looked at.
const CANCEL_PERIOD: Duration = Duration::from_millis(20);

/// Serves the run until it ends or is cancelled. No worker outlives the call.
pub fn serve(
    run: LocalRun,
    runtime: &Runtime,
    settings: &config::Runtime,
    options: &Options,
) -> Result<Ending> {
    let mut workers = Vec::new();
    for (index, &device) in run.devices.iter().enumerate() {
        let settings = config::Runtime { device, ..settings.clone() };
        let listener = listen(runtime, LOOPBACK)?;
        workers.push(Worker {
            name: format!("{}/{index}", worker_name(std::process::id())),
            tokio: runtime.handle().clone(),
            coordinator: CoordinatorAddress::At(run.address.clone()),
            transport: run.transport.clone(),
            address: listener.local_addr()?.to_string(),
            listener,
            model_context: options.context(&settings)?,
            runtime_settings: settings,
            // A thread that hangs in NCCL cannot be ended, so GPUs exchange their gradients over gRPC.
            exit_hook: None,
        });
    }

    thread::scope(|scope| {
        // Dropped when the run has ended, which tells the workers to leave.
        let is_running = watch::Sender::new(());
        let mut exits = Vec::new();
        for worker in workers {
            let mut running = is_running.subscribe();
            let run_has_ended = async move { drop(running.changed().await) };
            let (report_exit, exit) = oneshot::channel();
            scope.spawn(move || report_exit.send(worker.work(pending(), run_has_ended)));
            exits.push(async { exit.await.context("a worker has panicked")? });
        }
        runtime.block_on(run.serve(cancelled(Monitor::current().cancel), try_join_all(exits)))
    })
}

async fn cancelled(token: CancelToken) {
    while !token.is_cancelled() {
        tokio::time::sleep(CANCEL_PERIOD).await;
    }
}
