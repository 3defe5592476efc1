//! A coordinator's life: opening a run, serving it, and how it ended.

use std::{
    sync::{Arc, mpsc},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, anyhow};
use chessprint_config::ModelInfo;
use chessprint_proto::{
    MAX_MESSAGE, PayloadKind, Transport,
    v1::{Phase, View, Welcome, coordinator_server::CoordinatorServer},
};
use chessprint_store::{
    Lease, MetricsLog, Run, RunInfo, SavedModel, file,
    folder::{self, Kind},
};
use chessprint_telemetry::Monitor;
use tokio::{
    net::TcpListener,
    sync::{Notify, oneshot},
};

use crate::{
    RunObserver, RunSpec, assets,
    board::Board,
    hub::Hub,
    ledger::{Entry, Ledger},
    machine::{Machine, Rules},
    page,
    planner::Planner,
    resume, sampler,
    service::Service,
};

/// How long the other services have to hear that the run has ended.
const FAREWELL: Duration = Duration::from_secs(2);
/// In each timeout.
const HEARTBEATS: u32 = 5;
const TICKS: u32 = 20;

/// How a run ended, short of failing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The model is written.
    Finished,
    /// It was asked to stop, and the same command resumes it after this step.
    Stopped(u64),
}

/// One run, ready to be served.
pub struct Coordinator {
    service: Service,
    ledger: Ledger,
    entries: mpsc::Receiver<Entry>,
    is_finished: bool,
}

impl Coordinator {
    /// Begins the run or takes it up again, unless the folder holds a different one.
    pub fn open(
        RunSpec { out, settings, data, fingerprint, sampling_index, assets, init }: RunSpec<'_>,
    ) -> Result<Self> {
        let held_out = sampler::held_out(sampling_index.counts.len(), &settings);
        let planner = Planner::new(sampler::of_task(sampling_index, &held_out, &settings)?, &settings.train);
        let init_checksum =
            init.as_ref().map(|model| model.read()).transpose()?.map(|bytes| file::checksum(&bytes));
        let mut info = RunInfo {
            task: settings.task,
            assets: Default::default(),
            data: data.absolute()?,
            fingerprint,
            init: init_checksum,
            held_out,
        };

        let (run, timeout) = (Run::at(&out)?, Duration::from_secs_f64(settings.services.timeout_seconds));
        let _claim = folder::claim_anywhere(run.folder(), Kind::Run)?;
        let lease = Lease::take(run.folder(), timeout)?;
        let (saved, steps) = (run.checkpoints().newest_whole()?, settings.train.steps);
        if run.has_progress()? {
            resume::check(&run, saved, &info, &settings)?;
        }
        let is_same = resume::check(&run, steps, &info, &settings).is_ok();
        let assets = assets::prepare(&run, assets, run.info().ok().filter(|_| is_same || saved > 0))?;
        info.assets.extend(assets.iter().map(|(asset, _)| (asset.name.clone(), asset.checksum.clone())));
        run.record(&info, &settings)?;
        // Steps past the checkpoint stay for now, since a worker may have outlived the last coordinator.
        let metrics = MetricsLog::resume(&run, if is_same { steps } else { saved })?;
        let model = SavedModel::read(&run.model()).ok();
        let finished =
            model.map(|model| model.info).filter(|info| info.step == steps || info.has_stopped_early);
        let is_finished = finished.is_some();

        let rules = Rules {
            steps,
            may_stop_early: settings.validate.patience > 0,
            shards: planner.shards(),
            workers: settings.runtime.workers.min(planner.shards()),
            timeout,
            checkpoint_interval: Duration::from_secs(settings.runtime.checkpoint_seconds),
        };
        // Microseconds, which no coordinator spends generations as fast as.
        let generation = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let welcome = Welcome {
            you: 0,
            settings: settings.to_toml()?,
            run: resume::identity(&info, &settings)?,
            fingerprint: info.fingerprint,
            assets: assets.iter().map(|(asset, _)| asset.clone()).collect(),
            heartbeat_seconds: (timeout / HEARTBEATS).as_secs_f32(),
        };
        let (sender, entries) = mpsc::channel();
        let mut machine = Machine::new(rules, generation, saved, metrics.step);
        if let Some(ModelInfo { step, .. }) = finished {
            machine.saved(PayloadKind::Model, step);
        }
        let logged = MetricsLog::read(&run.metrics())?.into_iter().map(Into::into);
        let board = Board::new(run.folder().to_string(), settings.preset.clone(), steps, logged);
        let hub = Arc::new(Hub::new(machine, board, sender));
        let service = Service {
            hub,
            planner,
            steps,
            welcome,
            checkpoints: run.checkpoints(),
            init,
            assets,
            downloading: Default::default(),
        };
        Ok(Self { service, ledger: Ledger { run, lease, metrics, settings }, entries, is_finished })
    }

    /// Whether there is nothing left to do.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// For following the run.
    pub fn observer(&self) -> RunObserver {
        self.service.hub.observer()
    }

    /// Serves until the run ends. If `stop` resolves it ends after a checkpoint, and if `failure` does, at once.
    pub async fn serve(
        self,
        listener: TcpListener,
        transport: Transport,
        stop: impl Future<Output = ()>,
        failure: impl Future<Output = anyhow::Error>,
    ) -> Result<Ending> {
        let Self { service, ledger, entries, .. } = self;
        let (hub, timeout, mut cause) = (service.hub.clone(), transport.timeout, None);
        let linger = Duration::from_secs_f64(ledger.settings.services.linger_seconds);
        let keeper = tokio::task::spawn_blocking({
            let hub = hub.clone();
            let monitor = Monitor::current();
            move || monitor.scope(|| ledger.keep(entries, &hub))
        });
        let (hurry, (close, closed), pages) =
            (Notify::new(), oneshot::channel(), page::pages(&hub, &transport));
        let closing = async {
            drop(hub.views.subscribe().wait_for(View::has_ended).await);
            let _ = tokio::time::timeout(linger, hurry.notified()).await;
            let _ = close.send(());
            tokio::time::sleep(FAREWELL).await;
        };
        let grpc = CoordinatorServer::new(service).max_decoding_message_size(MAX_MESSAGE);
        let clock = async {
            let began = Instant::now();
            loop {
                tokio::time::sleep((timeout / TICKS).min(Duration::from_millis(250))).await;
                hub.apply(|state| {
                    state.machine.tick(began.elapsed());
                    state.board.tick(&state.machine.view);
                });
            }
        };
        let stopping = async {
            tokio::join!(
                async {
                    stop.await;
                    hub.apply(|state| state.machine.stop());
                    hurry.notify_one();
                },
                async { hub.fail(cause.insert(failure.await)) }
            );
            std::future::pending().await
        };
        tokio::select! {
            served = transport.serve(grpc, pages, listener, async { closed.await.unwrap_or(()) }) => served.unwrap_or_else(|error| hub.fail(&error)),
            () = closing => {}
            () = clock => {}
            () = stopping => {}
        }
        hub.apply(|state| state.entries.push(Entry::Close));
        keeper.await??;
        let view = hub.views.borrow();
        match view.phase() {
            Phase::Finished => Ok(Ending::Finished),
            Phase::Stopped => Ok(Ending::Stopped(view.saved)),
            _ => Err(cause
                .filter(|cause| format!("{cause:#}") == view.reason)
                .unwrap_or_else(|| anyhow!("{}", view.reason))),
        }
    }
}
