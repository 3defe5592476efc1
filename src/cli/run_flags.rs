//! The flags that define a run, for `train` and `serve coordinator`.

use std::path::PathBuf;

use anyhow::Result;

use super::flags::{Common, Flags, TaskArgument, TrainingFlags, WorkerFlags};
use crate::{TrainRequest, jobs::train::Recipe};

#[derive(clap::Args)]
pub struct RunFlags {
    /// What to learn
    task: TaskArgument,
    /// A folder or S3 URL that `ingest` wrote
    #[arg(long, value_name = "DATA")]
    data: PathBuf,
    /// The run's folder or S3 URL; a run that is already there is resumed
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// Start from this run's network and weights, or from the weights in a safetensors file
    #[arg(long, value_name = "RUN|FILE", help_heading = "Training")]
    init: Option<PathBuf>,
    /// For moves: the style model whose vectors tell the network who is to move
    #[arg(long, value_name = "RUN", help_heading = "Training")]
    style: Option<PathBuf>,
    /// For moves: a run, or a network such as Maia or Maia-3, to start from; the preset is then `population`, or with --style `tune`
    #[arg(long, value_name = "RUN|NET", help_heading = "Training")]
    base: Option<PathBuf>,
    #[command(flatten)]
    training: TrainingFlags,
    #[command(flatten)]
    workers: WorkerFlags,
}

impl RunFlags {
    /// With the settings of `more` flags.
    pub fn recipe(self, common: &Common, more: &dyn Flags) -> Result<Recipe> {
        let Self { task, data, out, init, style, base, training, workers } = self;
        let request = TrainRequest { task: task.into(), data, out, init, style, base };
        let recipe = Recipe::new(&request, &common.options(&[&training, &workers, more])?)?;
        recipe.announce();
        Ok(recipe)
    }
}
