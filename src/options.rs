use std::{path::Path, sync::Arc};

use chessprint_config::{Layers, Runtime, Settings};
use chessprint_models::{CustomLoss, CustomNetwork, Extensions, ModelContext};
use chessprint_nn::Backend;
use chessprint_store::{Provenance, Run};
use chessprint_telemetry::Monitor;

use crate::{CancelToken, Error, ProgressReport, Result, StyleLoss, StyleNetwork};

/// How jobs are done: their settings, who follows them, and any network of your own. One value can serve many jobs.
///
/// ```
/// let cancel = chessprint::CancelToken::new();
/// let options = chessprint::Options::new()
///     .set("select.min_games", 50)
///     .set("runtime.device", "cpu")
///     .on_progress(|progress| eprintln!("{}: {} {}", progress.stage, progress.done, progress.unit))
///     .cancel_with(cancel.clone());
///
/// cancel.cancel();
/// let ingested = chessprint::ingest(&["games.pgn"], "data", &options);
/// assert!(matches!(ingested, Err(chessprint::Error::Cancelled(_))));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    pub(crate) layers: Layers,
    pub(crate) extensions: Extensions,
    monitor: Monitor,
}

impl Options {
    /// With every setting at its default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a setting, as `--set KEY=VALUE` does. `chessprint config` lists them. A later call wins, and a wrong key or
    /// value is the error of the job that is given it.
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.layers.set(key, &value.to_string(), "the options");
        self
    }

    /// Sets the settings in a TOML file, as `--config` does.
    pub fn config_file(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.layers.file(path.as_ref()).map_err(|error| Error::from_internal(&error))?;
        Ok(self)
    }

    /// Calls `callback` whenever a stage of a job advances. That is often and on any thread, so it should be quick.
    pub fn on_progress(mut self, callback: impl Fn(ProgressReport) + Send + Sync + 'static) -> Self {
        self.monitor.on_progress = Some(Arc::new(callback));
        self
    }

    /// Stops a job at its next progress once `token` is cancelled. Training first saves a checkpoint.
    pub fn cancel_with(mut self, token: CancelToken) -> Self {
        self.monitor.cancel = token;
        self
    }

    /// Makes `N` the network of new style runs, and lets every job open the models that were trained with it. A
    /// program has one such network, so a later call takes the place of an earlier one.
    pub fn network<N: StyleNetwork>(mut self) -> Self {
        self.extensions.network = Some(CustomNetwork::of::<N>());
        self
    }

    /// Trains style networks with `L` in place of GE2E.
    pub fn loss<L: StyleLoss>(mut self) -> Self {
        self.extensions.loss = Some(CustomLoss::of::<L>());
        self
    }
}

impl Options {
    /// Runs a job under these options' progress callback and cancel token.
    pub(crate) fn run<T>(&self, job: impl FnOnce() -> anyhow::Result<T>) -> Result<T> {
        Provenance::set_commit(env!("BUILT_COMMIT"));
        chessprint_store::s3::prepare_tls();
        let outcome = self.monitor.scope(|| {
            self.monitor.check()?;
            job()
        });
        outcome.map_err(|error| Error::from_internal(&error))
    }

    /// These options, with `lower` for whatever they leave unset.
    pub(crate) fn over(&self, lower: Layers) -> Self {
        Self { layers: lower.under(&self.layers), ..self.clone() }
    }

    /// Resolves the settings, and sizes the thread pool by them.
    pub(crate) fn settings(&self) -> anyhow::Result<Settings> {
        let settings = self.layers.clone().with_task_of_preset().resolve()?;
        size_thread_pool(settings.runtime.threads);
        Ok(settings)
    }

    /// The same, over those of a run's settings that say how it is evaluated and used.
    pub(crate) fn settings_for(&self, run: &Run) -> anyhow::Result<Settings> {
        let of_run = run.settings()?;
        let mut inherited = Layers::default();
        inherited.inherit(&of_run, "evaluate.")?;
        inherited.inherit(&of_run, "repertoire.")?;
        self.over(inherited).settings()
    }

    /// For models on the device that `runtime` names.
    pub(crate) fn context(&self, runtime: &Runtime) -> anyhow::Result<ModelContext> {
        Ok(self.context_on(Backend::open(runtime)?))
    }

    pub(crate) fn context_on(&self, backend: Backend) -> ModelContext {
        ModelContext { backend, extensions: self.extensions }
    }
}

/// rayon's global pool can be sized only once, and only before its first use.
fn size_thread_pool(threads: usize) {
    if threads == 0 || rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().is_ok() {
        return;
    }
    let running = rayon::current_num_threads();
    if running != threads {
        tracing::warn!("runtime.threads is {threads}, but this process's pool already has {running} threads");
    }
}
