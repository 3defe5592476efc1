//! A coordinator's life: opening a run, serving it, and how it ended.

use std::{
    future::pending,
    path::PathBuf,
    sync::{Arc, OnceLock, mpsc},
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, anyhow};
use chessprint_config::Settings;
use chessprint_proto::{
    Deadlines, MAX_MESSAGE, PayloadKind, Transport,
    v1::{Phase, View, Welcome, coordinator_server::CoordinatorServer},
};
use chessprint_store::{Asset, Location, MetricsLog, RunInfo, file};
use chessprint_telemetry::{Monitor, duration};
use tokio::{
    net::TcpListener,
    sync::{Notify, oneshot},
    task::JoinHandle,
};

use crate::{
    assets::AssetMaker,
    dispatcher::{Dispatcher, RunObserver, RunState},
    downloads::Downloads,
    machine::{MachineConfig, StateMachine},
    planner::Planner,
    preparation::{DeferredSplit, GameSplit, SplitMaker, VectorStore},
    resume,
    run_folder::RunFolder,
    run_writer::RunWriter,
    sampler::{self, SamplingIndex},
    service::CoordinatorService,
    status::{Preparing, RunFacts, StatusTracker, StoredStatus, page},
    write_request::WriteRequest,
};

/// How long the other services have to hear that the run has ended.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
const HEARTBEATS_PER_TIMEOUT: u32 = 5;
/// However long the timeout, since the status calls a worker silent after five seconds.
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(2);
const TICKS_PER_TIMEOUT: u32 = 20;
const MAX_TICK_PERIOD: Duration = Duration::from_millis(250);

/// A run to begin or to resume.
pub struct RunSpec<'a> {
    /// The run's folder.
    pub out: PathBuf,
    /// As resolved.
    pub settings: Settings,
    /// The dataset's folder.
    pub data: Location,
    /// The dataset's fingerprint.
    pub fingerprint: String,
    /// Those that it had before people were removed from it. A run that began then goes on without them.
    pub former_fingerprints: Vec<String>,
    /// All that planning needs to know of the dataset.
    pub sampling_index: SamplingIndex,
    /// For outcome, makes the games of `sampling_index` in the background, unless the run has saved them.
    pub split: Option<SplitMaker>,
    /// They are made only if the run lacks them.
    pub assets: Vec<(Asset, AssetMaker<'a>)>,
    /// A model file whose weights to start from.
    pub init: Option<Location>,
}

/// How a run ended, if it did not fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The model is written.
    Finished,
    /// It was asked to stop, and the same command resumes it after this step.
    Stopped(u64),
}

type Planning = Box<dyn FnOnce() -> Result<Planner> + Send>;

/// One run, ready to be served.
pub struct Coordinator {
    service: CoordinatorService,
    /// `None` if the run has finished.
    writer: Option<RunWriter>,
    write_requests: mpsc::Receiver<WriteRequest>,
    /// What is still to be done before there is a planner.
    planning: Option<Planning>,
    /// How long it goes on serving after the run has ended.
    linger: Duration,
    /// How long the run may be stalled before it fails.
    give_up_after: Option<Duration>,
    stays_when_finished: bool,
}

impl Coordinator {
    /// Begins or resumes the run, unless the folder holds a different one.
    pub fn open(spec: RunSpec<'_>) -> Result<Self> {
        let settings = spec.settings;
        let held_out = sampler::held_out(spec.sampling_index.counts.len(), settings.task, &settings.train);
        let counts = spec.sampling_index.counts.clone();
        let mut planner = None;
        if spec.split.is_none() {
            planner = Some(Planner::for_task(spec.sampling_index, &held_out, &settings)?);
        }
        let info = RunInfo {
            task: settings.task,
            init: checksum_of(spec.init.as_ref())?,
            data: spec.data.absolute()?,
            fingerprint: spec.fingerprint,
            held_out,
            assets: Default::default(),
        };
        let folder = RunFolder::open(&spec.out, info, &spec.former_fingerprints, &settings, spec.assets)?;

        let is_finished = folder.metrics.is_none();
        let mut vectors = None;
        if !settings.model.moves.style.is_empty() && !is_finished {
            let RunFolder { run, lease, info, is_continued, .. } = &folder;
            vectors = Some(VectorStore::open(
                run,
                lease.clone(),
                &info.fingerprint,
                counts,
                &settings,
                *is_continued,
            )?);
        }
        let planning =
            spec.split.filter(|_| !is_finished).map(|make| planning_after_split(&folder, &settings, make));

        let needs_preparation = vectors.is_some() || planning.is_some();
        let welcome = welcome(&folder, &settings, needs_preparation)?;
        let shards = planner.as_ref().map_or(sampler::shards_of_examples(&settings.batch), Planner::shards);
        let machine = state_machine(&folder, &settings, shards);
        let mut tracker = status_tracker(&folder, &settings, &machine.view)?;
        match &planner {
            Some(planner) => tracker.planned(planner.fitting_parts()),
            None => tracker.preparing(Preparing::Split),
        }
        if let Some(vectors) = &vectors {
            tracker.preparing(Preparing::of(vectors));
        }
        let (write_sender, write_requests) = mpsc::channel();
        let dispatcher = Arc::new(Dispatcher::new(machine, tracker, write_sender));
        let RunFolder { run, lease, assets, metrics, .. } = folder;
        let service = CoordinatorService {
            dispatcher: dispatcher.clone(),
            planner: Arc::new(planner.map(OnceLock::from).unwrap_or_default()),
            vectors,
            steps: settings.train.steps,
            welcome,
            checkpoints: run.checkpoints(),
            init: spec.init,
            assets,
            downloads: Downloads::default(),
            deadlines: Deadlines::new(worker_timeout(&settings)),
        };
        let give_up_seconds = settings.services.give_up_seconds;
        Ok(Self {
            service,
            writer: metrics.map(|metrics| RunWriter::new(run, lease, metrics, &settings, dispatcher)),
            write_requests,
            planning,
            linger: Duration::from_secs_f64(settings.services.linger_seconds),
            give_up_after: (give_up_seconds > 0.0).then(|| Duration::from_secs_f64(give_up_seconds)),
            stays_when_finished: false,
        })
    }

    /// Whether there is nothing left to do.
    pub fn is_finished(&self) -> bool {
        self.writer.is_none()
    }

    /// Makes it serve a finished run until it is asked to stop, for launchers that restart whatever exits.
    pub fn stay_when_finished(&mut self) {
        self.stays_when_finished = true;
    }

    /// For following the run.
    pub fn observer(&self) -> RunObserver {
        self.service.dispatcher.observer()
    }

    /// Serves until the run ends. If `stop` resolves it ends after a checkpoint, and if `failure` does, at once.
    /// `address` is where others can reach the listener.
    pub async fn serve(
        self,
        listener: TcpListener,
        address: String,
        transport: Transport,
        stop: impl Future<Output = ()>,
        failure: impl Future<Output = anyhow::Error>,
    ) -> Result<Ending> {
        let dispatcher = self.service.dispatcher.clone();
        let writer = self.writer.map(|writer| spawn_writer(writer, self.write_requests, address));
        if let Some(planning) = self.planning {
            spawn_planning(planning, &self.service);
        }
        let timeout = transport.timeout;
        let skip_linger = Notify::new();
        let (shutdown_sender, shutdown) = oneshot::channel();
        let mut failure_cause = None;
        tokio::select! {
            () = run_server(self.service, transport, listener, shutdown) => {}
            () = shut_down_after_end(&dispatcher, self.linger, self.stays_when_finished, &skip_linger, shutdown_sender) => {}
            () = tick_forever(&dispatcher, timeout, self.give_up_after) => {}
            () = forward_signals(stop, failure, &dispatcher, &skip_linger, &mut failure_cause) => {}
        }
        dispatcher.apply(|state| state.write_requests.push(WriteRequest::Close));
        if let Some(writer) = writer {
            writer.await??;
        }
        ending(&dispatcher.view(), failure_cause)
    }
}

fn planning_after_split(folder: &RunFolder, settings: &Settings, make: SplitMaker) -> Planning {
    let split = DeferredSplit::new(
        folder.run.clone(),
        folder.lease.clone(),
        &folder.info.fingerprint,
        &settings.train,
        make,
    );
    let settings = settings.clone();
    Box::new(move || {
        let GameSplit { training, validation } = split.load_or_make()?;
        let index = SamplingIndex { counts: Vec::new(), training, validation };
        Planner::for_task(index, &[], &settings)
    })
}

/// On a thread that nobody waits for, so that a run which is stopped meanwhile ends at once.
fn spawn_planning(planning: Planning, service: &CoordinatorService) {
    let dispatcher = service.dispatcher.clone();
    let slot = service.planner.clone();
    let outcome =
        || thread::spawn(planning).join().unwrap_or_else(|_| Err(anyhow!("splitting the games stopped")));
    thread::spawn(move || match outcome() {
        Ok(planner) => {
            let fitting_parts = slot.get_or_init(|| planner).fitting_parts();
            dispatcher.apply(|state| state.tracker.planned(fitting_parts));
        }
        Err(error) => dispatcher.fail_to_write(&error),
    });
}

fn checksum_of(model: Option<&Location>) -> Result<Option<String>> {
    let Some(model) = model else { return Ok(None) };
    Ok(Some(file::checksum(&model.read()?)))
}

fn worker_timeout(settings: &Settings) -> Duration {
    Duration::from_secs_f64(settings.services.timeout_seconds)
}

/// The first message to each worker, without the worker's id and address.
fn welcome(folder: &RunFolder, settings: &Settings, needs_preparation: bool) -> Result<Welcome> {
    Ok(Welcome {
        you: 0,
        address: String::new(),
        settings: settings.to_toml()?,
        run: resume::identity(&folder.info, settings)?,
        fingerprint: folder.info.fingerprint.clone(),
        assets: folder.assets.iter().map(|asset| asset.id.clone()).collect(),
        heartbeat_seconds: LONGEST_HEARTBEAT
            .min(worker_timeout(settings) / HEARTBEATS_PER_TIMEOUT)
            .as_secs_f32(),
        needs_preparation,
    })
}

/// A state machine that starts where the folder's run has got to.
fn state_machine(folder: &RunFolder, settings: &Settings, shards: usize) -> StateMachine {
    let config = MachineConfig {
        steps: settings.train.steps,
        may_stop_early: settings.validate.patience > 0,
        shards,
        workers: settings.runtime.workers.min(shards),
        timeout: worker_timeout(settings),
        checkpoint_interval: Duration::from_secs(settings.runtime.checkpoint_seconds),
    };
    // No coordinator starts a generation every microsecond, so this is above those of the earlier ones.
    let first_generation = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
    let logged_step = folder.metrics.as_ref().map_or(0, |metrics| metrics.step);
    let mut machine = StateMachine::new(config, first_generation, folder.saved_step, logged_step);
    if folder.metrics.is_none() {
        machine.finish_saving(PayloadKind::Model, folder.saved_step);
    }
    machine
}

/// A tracker that knows the run's earlier steps and events.
fn status_tracker(folder: &RunFolder, settings: &Settings, view: &View) -> Result<StatusTracker> {
    let run = &folder.run;
    let facts = RunFacts {
        run: run.folder().to_string(),
        preset: settings.preset.clone(),
        steps: settings.train.steps,
        shortest_stall: Duration::from_secs_f64(settings.services.stall_seconds),
    };
    let logged = MetricsLog::read(&run.metrics())?.into_iter().map(Into::into);
    let mut tracker = StatusTracker::new(facts, view, logged, StoredStatus::events(run)?);
    if !view.has_ended() {
        tracker.started();
    }
    Ok(tracker)
}

/// Runs the writer on a thread of its own, where it reports progress to the caller's [`Monitor`].
fn spawn_writer(
    writer: RunWriter,
    requests: mpsc::Receiver<WriteRequest>,
    address: String,
) -> JoinHandle<Result<()>> {
    let monitor = Monitor::current();
    tokio::task::spawn_blocking(move || monitor.scope(|| writer.run(requests, address)))
}

/// Serves gRPC and the pages until `shutdown`. If the server fails, so does the run.
async fn run_server(
    service: CoordinatorService,
    transport: Transport,
    listener: TcpListener,
    shutdown: oneshot::Receiver<()>,
) {
    let dispatcher = service.dispatcher.clone();
    let pages = page::routes(&dispatcher, &transport);
    let grpc = CoordinatorServer::new(service).max_decoding_message_size(MAX_MESSAGE);
    let shutdown = async {
        let _ = shutdown.await;
    };
    if let Err(error) = transport.serve(grpc, pages, listener, shutdown).await {
        dispatcher.fail(&error);
    }
}

/// Waits for the run to end, lingers, and asks the server to shut down. It returns when the server's time is up.
async fn shut_down_after_end(
    dispatcher: &Dispatcher,
    linger: Duration,
    stays_when_finished: bool,
    skip_linger: &Notify,
    shutdown: oneshot::Sender<()>,
) {
    let _ = dispatcher.subscribe().wait_for(View::has_ended).await;
    // The folder is free for another coordinator from now on.
    dispatcher.apply(|state| state.write_requests.push(WriteRequest::Close));
    if stays_when_finished && dispatcher.view().phase() == Phase::Finished {
        skip_linger.notified().await;
    } else {
        let _ = tokio::time::timeout(linger, skip_linger.notified()).await;
    }
    let _ = shutdown.send(());
    tokio::time::sleep(SHUTDOWN_GRACE).await;
}

/// The clock of the state machine and the metrics.
async fn tick_forever(dispatcher: &Dispatcher, timeout: Duration, give_up_after: Option<Duration>) {
    let period = (timeout / TICKS_PER_TIMEOUT).min(MAX_TICK_PERIOD);
    let began = Instant::now();
    loop {
        tokio::time::sleep(period).await;
        dispatcher.apply(|state| {
            state.machine.tick(began.elapsed());
            state.tracker.tick(&state.machine.view);
            if let Some(limit) = give_up_after {
                give_up_if_stalled_for(limit, state);
            }
        });
    }
}

fn give_up_if_stalled_for(limit: Duration, RunState { machine, tracker, .. }: &mut RunState) {
    if tracker.stalled_for().is_some_and(|stalled| stalled >= limit) {
        let limit = duration(limit.as_secs_f32());
        let cause = tracker.stall_cause(&machine.view);
        let cause = cause.trim_end_matches('.');
        machine.give_up(format!("the run has been stalled for services.give_up_seconds ({limit}). {cause}"));
    }
}

/// Stops the run when `stop` resolves. Fails it when `failure` does, and keeps that error in `failure_cause`.
///
/// It never returns, since serving must go on until the checkpoint is saved and the other services have heard.
async fn forward_signals(
    stop: impl Future<Output = ()>,
    failure: impl Future<Output = anyhow::Error>,
    dispatcher: &Dispatcher,
    skip_linger: &Notify,
    failure_cause: &mut Option<anyhow::Error>,
) {
    let on_stop = async {
        stop.await;
        dispatcher.apply(|state| state.machine.stop());
        skip_linger.notify_one();
    };
    let on_failure = async {
        let error = failure.await;
        dispatcher.fail(&error);
        *failure_cause = Some(error);
    };
    tokio::join!(on_stop, on_failure);
    pending().await
}

/// How the run with this last view ended.
fn ending(view: &View, failure_cause: Option<anyhow::Error>) -> Result<Ending> {
    match view.phase() {
        Phase::Finished => Ok(Ending::Finished),
        Phase::Stopped => Ok(Ending::Stopped(view.saved)),
        _ => match failure_cause {
            // If the caller's error is what ended the run, it is returned itself, so that it keeps its type.
            Some(cause) if format!("{cause:#}") == view.reason => Err(cause),
            _ => Err(anyhow!("{}", view.reason)),
        },
    }
}
