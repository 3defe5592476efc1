//! Training on one machine, with the same three services as on a cluster.
//!
//! A request becomes a [`Recipe`]. [`LocalRun`] serves that with a coordinator and an ingest service. Its workers are
//! threads here, and child processes for the command line.

mod family;
mod local;
mod recipe;
mod threads;
mod weights_file;

use std::path::{Path, PathBuf};

use anyhow::Context;
use chessprint_coordinator::Ending;
use chessprint_store::{MetricsLog, ModelProgress, Run};
use chessprint_telemetry::{Cancelled, counted};
use serde::Serialize;

pub use self::{
    local::LocalRun,
    recipe::{Recipe, names_a_network, preset_of_run, training_settings},
};
use super::connections::io_runtime;
use crate::{Options, Result, Task};

/// What [`train`] is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrainRequest {
    /// What to learn.
    pub task: Task,
    /// A folder or S3 URL that [`ingest`](crate::ingest) wrote.
    pub data: PathBuf,
    /// The run's folder or S3 URL. A run that is already there is resumed.
    pub out: PathBuf,
    /// Start from this run's network and weights, or from the weights in a safetensors file.
    pub init: Option<PathBuf>,
    /// For moves: the style run whose vectors tell the network who is to move.
    pub style: Option<PathBuf>,
    /// For moves: a run, an lc0 network such as Maia, or a file of Maia-3 to start from. The default preset is then
    /// `population`, or with `style` it is `tune`.
    pub base: Option<PathBuf>,
}

impl TrainRequest {
    /// For a network that starts from random weights.
    pub fn new(task: Task, data: impl Into<PathBuf>, out: impl Into<PathBuf>) -> Self {
        Self { task, data: data.into(), out: out.into(), init: None, style: None, base: None }
    }
}

/// A finished run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trained {
    /// The path or S3 URL of the model's file.
    pub model: String,
    /// Taken in all, by earlier calls too.
    pub steps: usize,
    /// Of the last step.
    pub loss: f32,
    /// That those steps took.
    pub seconds: f32,
    /// The share of that time that was spent waiting for data.
    pub wait_share: f32,
}

/// Trains a model, or resumes training it. A run that has finished is left as it is.
///
/// `runtime.workers` workers run as threads of this process, and reach the coordinator and the ingest service on
/// loopback ports. On the CPU, the model is bit-identical for any number of them.
pub fn train(request: &TrainRequest, options: &Options) -> Result<Trained> {
    options.run(|| {
        let recipe = Recipe::new(request, options)?;
        recipe.announce();
        let runtime = io_runtime()?;
        let ending = match LocalRun::open(&recipe, &runtime, None)? {
            Some(run) => threads::serve(run, &runtime, &recipe.settings.runtime, options)?,
            None => Ending::Finished,
        };
        Trained::after(ending, &request.out)
    })
}

impl Trained {
    /// Fails if the run in `out` was stopped before its end.
    pub(crate) fn after(ending: Ending, out: &Path) -> anyhow::Result<Self> {
        if let Ending::Stopped(step) = ending {
            return Err(Cancelled(format!(
                "the run is saved at step {step}, and the same command resumes it"
            ))
            .into());
        }
        let run = Run::at(out)?;
        let model = run.model();
        let steps = ModelProgress::read(&model)?.with_context(|| format!("{model} is damaged"))?.step;
        let mut records = MetricsLog::read(&run.metrics())?;
        records.retain(|record| record.step <= steps);
        let missing = steps - records.len() as u64;
        if missing > 0 {
            tracing::warn!("{} lacks {}, so its totals are too low", run.metrics(), counted(missing, "step"));
        }
        let seconds: f32 = records.iter().map(|record| record.seconds).sum();
        let wait_seconds: f32 = records.iter().map(|record| record.wait_seconds).sum();
        let last_record = records.last().filter(|record| record.step == steps);
        Ok(Self {
            model: model.to_string(),
            steps: steps as usize,
            loss: last_record.map_or(f32::NAN, |record| record.loss),
            seconds,
            wait_share: wait_seconds / seconds.max(f32::MIN_POSITIVE),
        })
    }
}
