//! The batches that [`train`](crate::train) takes, as plain arrays for a trainer of your own.
//!
//! A batch is a pure function of the dataset, the settings and the step, so each rank plans the same batches alone, and
//! needs no coordinator.

mod fields;
mod schedule;
mod services;
mod stream;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::{Context, anyhow, bail};
use chessprint_config::{Settings, misuse};
use chessprint_coordinator::SamplingIndex;
use chessprint_dataset::{Dataset, Split};
use chessprint_games::Windows;
use chessprint_telemetry::Monitor;
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

pub use self::stream::BatchStream;
use self::{
    fields::Fields,
    schedule::Schedule,
    services::{ServiceClient, Services},
};
use crate::{HostArray, Options, Result, Task};

/// Where the games of batches come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BatchSource {
    /// A folder or S3 URL that [`ingest`](crate::ingest) wrote.
    Dataset(PathBuf),
    /// Ingest services with one dataset. They are asked in turn, and one that fails is passed over.
    Services {
        /// Each is `host:port`.
        addresses: Vec<String>,
        /// `None` if they ask for none.
        token: Option<String>,
    },
}

/// What [`Batches`] is asked. The `batch.`, `train.` and `model.` settings decide the rest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BatchesRequest {
    /// Whose batches.
    pub task: Task,
    /// Where the games are.
    pub source: BatchSource,
    /// The arrays of each batch, which docs/python.md lists. `None` for the task's usual ones.
    pub fields: Option<Vec<String>>,
    /// Which share of each batch, from 0...
    pub rank: usize,
    /// ...among so many.
    pub world_size: usize,
    /// Which games.
    pub split: BatchSplit,
    /// To go on from an earlier opening, its [`Batches::fingerprint`]. Another dataset is then refused, and services that
    /// do not answer are taken to be restarting.
    pub fingerprint: Option<String>,
}

/// Which games of a dataset make up the batches.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum BatchSplit {
    /// Those that training learns from, for `train.steps` steps.
    Train,
    /// Those that it validates on, for `validate.batches` steps.
    Validation,
    /// For style: every seat once, as a whole game, in the order of the seats table.
    All,
}

impl BatchesRequest {
    /// For whole training batches.
    pub fn new(task: Task, source: BatchSource) -> Self {
        Self {
            task,
            source,
            fields: None,
            rank: 0,
            world_size: 1,
            split: BatchSplit::Train,
            fingerprint: None,
        }
    }
}

/// One rank's share of one step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Batch {
    /// From 1.
    pub step: u64,
    /// By the name of their field.
    pub arrays: BTreeMap<String, HostArray>,
}

/// Every batch of a run, for one rank. The ranks' batches, joined in order, are the batch of one rank alone.
///
/// It has no threads of its own, so a process may be forked while it holds one.
#[derive(Clone)]
pub struct Batches(Arc<Recipe>);

struct Recipe {
    settings: Settings,
    origin: Origin,
    schedule: Schedule,
    fields: Fields,
}

enum Origin {
    Dataset(Box<Dataset>),
    Services(Box<Services>),
}

impl Origin {
    fn fingerprint(&self) -> &str {
        match self {
            Self::Dataset(dataset) => dataset.fingerprint(),
            Self::Services(services) => &services.fingerprint,
        }
    }
}

impl Batches {
    /// Checks the request, and for outcomes splits the games.
    pub fn open(request: &BatchesRequest, options: &Options) -> Result<Self> {
        options.run(|| {
            let settings = options.clone().set("task", request.task.name()).layers.resolve()?;
            let monitor = Monitor::current();
            let recipe =
                thread_pool(&settings)?.install(|| monitor.scope(|| Recipe::new(request, settings)))?;
            Ok(Self(recipe.into()))
        })
    }

    /// That of the dataset.
    pub fn fingerprint(&self) -> &str {
        self.0.origin.fingerprint()
    }

    /// Steps count from 1.
    pub fn last_step(&self) -> u64 {
        self.0.schedule.last_step
    }

    /// How many players the dataset has.
    pub fn player_count(&self) -> usize {
        self.0.schedule.player_count()
    }

    /// The rows of the players who are in no training batch, rising.
    pub fn held_out(&self) -> &[u32] {
        &self.0.schedule.held_out
    }

    /// Starts to make the batch of step `first`, and of every `stride`th step after it, on background threads.
    pub fn stream(&self, first: u64, stride: usize) -> Result<BatchStream> {
        Options::new().run(|| {
            if first == 0 || stride == 0 {
                misuse!("steps count from 1, and their stride must be at least 1");
            }
            BatchStream::start(self.0.clone(), (first..=self.last_step()).step_by(stride))
        })
    }
}

/// The global pool has no threads in a forked process, so this has its own.
fn thread_pool(settings: &Settings) -> anyhow::Result<ThreadPool> {
    ThreadPoolBuilder::new().num_threads(settings.runtime.threads).build().context("cannot start threads")
}

impl Recipe {
    fn new(request: &BatchesRequest, mut settings: Settings) -> anyhow::Result<Self> {
        let BatchesRequest { rank, world_size, .. } = *request;
        if rank >= world_size {
            misuse!("rank is {rank}, and must be below world_size, which is {world_size}");
        }
        // How a batch is cut changes none of its games.
        settings.batch.shards = settings.batch.shards.max(world_size);
        let fields = Fields::parse(request.fields.as_deref(), &settings)?;
        let (origin, index) = match &request.source {
            BatchSource::Dataset(path) => {
                let dataset = Dataset::open(path)?;
                let index = sampling_index(&dataset, &settings)?;
                (Origin::Dataset(dataset.into()), index)
            }
            BatchSource::Services { addresses, token } => {
                let (services, index) =
                    Services::find(addresses, token.as_deref(), request.fingerprint.is_some(), &settings)?;
                (Origin::Services(services.into()), index)
            }
        };
        if request.fingerprint.as_ref().is_some_and(|earlier| earlier != origin.fingerprint()) {
            bail!("the dataset has changed since these batches were opened");
        }
        Ok(Self { schedule: Schedule::new(request, index, &settings)?, settings, origin, fields })
    }

    /// Runs on `pool`, but for any wait on the network.
    fn make(&self, step: u64, pool: &ThreadPool, supplier: &Supplier<'_>) -> anyhow::Result<Batch> {
        let plan = self.schedule.plan(step)?;
        let shards = match supplier {
            Supplier::Dataset(dataset) => {
                let windows = plan.shards.par_iter().map(|shard| chessprint_ingest::windows(dataset, shard));
                let windows: std::result::Result<Vec<_>, _> = pool.install(|| windows.collect());
                windows.map_err(|status| anyhow!("{}", status.message()))?
            }
            Supplier::Services(client) => {
                client.windows(&plan.shards, step as usize + self.schedule.shards.start)?
            }
        };
        let arrays = pool.install(|| self.fields.arrays(&plan, &self.schedule, &Windows::joined(&shards)));
        Ok(Batch { step, arrays })
    }

    fn supplier(&self) -> anyhow::Result<Supplier<'_>> {
        Ok(match &self.origin {
            Origin::Dataset(dataset) => Supplier::Dataset(dataset),
            Origin::Services(services) => Supplier::Services(services.connect()?),
        })
    }
}

/// What one thread gets its windows from.
enum Supplier<'a> {
    Dataset(&'a Dataset),
    Services(ServiceClient<'a>),
}

fn sampling_index(dataset: &Dataset, settings: &Settings) -> anyhow::Result<SamplingIndex> {
    let Split { training, validation, .. } = match settings.task {
        Task::Style | Task::Moves => Split::default(),
        Task::Outcome => Split::of(dataset, &settings.train)?,
    };
    Ok(SamplingIndex { counts: dataset.games_per_player().into(), training, validation })
}
