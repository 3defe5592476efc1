//! The flags that define a run, for `train` and `serve coordinator`.

use std::path::PathBuf;

use anyhow::Result;
use chessprint_store::{Asset, Place, Run, misuse, settings::Layers};

use crate::{
    options::{Common, Flags, Task, Team, Training, adopt},
    recipe::Recipe,
};

#[derive(clap::Args)]
pub struct RunArguments {
    /// What to learn
    task: Task,
    /// A folder or S3 URL that `ingest` wrote
    #[arg(long, value_name = "DATA")]
    pub data: PathBuf,
    /// The run's folder or S3 URL; a run that is already there is resumed
    #[arg(long, value_name = "RUN")]
    pub out: PathBuf,
    /// Start from this run's network and weights
    #[arg(long, value_name = "RUN", help_heading = "Training")]
    init: Option<PathBuf>,
    /// For moves: the style model whose vectors tell the network who is to move
    #[arg(long, value_name = "RUN", help_heading = "Training")]
    style: Option<PathBuf>,
    /// For moves: an lc0 network to start from, such as Maia; the preset is then `tune`
    #[arg(long, value_name = "NET", help_heading = "Training")]
    base: Option<PathBuf>,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    team: Team,
}

impl RunArguments {
    pub fn recipe(&self, common: &Common, more: &dyn Flags) -> Result<Recipe> {
        if self.task != Task::Moves && (self.style.is_some() || self.base.is_some()) {
            misuse!("--style and --base are for `train moves`");
        }
        let (earlier, mut layers) = (self.init.as_deref().map(Run::open).transpose()?, Layers::default());
        // What the earlier run was given, this one is given too.
        let inherited = |asset| {
            earlier.as_ref().map(|run| run.asset(asset)).filter(|place| place.exists().unwrap_or(true))
        };
        let style = self
            .style
            .as_deref()
            .map(|run| Run::open(run)?.finished_model())
            .transpose()?
            .or(inherited(Asset::Style));
        let base = self.base.as_deref().map(Place::parse).transpose()?.or(inherited(Asset::Base));
        base.iter().for_each(|_| layers.set("preset", "tune", "--base"));
        if let Some(earlier) = &earlier {
            layers.inherit(&earlier.settings()?, "model.")?;
        }
        let layers = layers.under(common.layers(&[&self.training, &self.team, more])?);
        let mut recipe = Recipe::new(adopt(&self.task.over(layers))?, style.as_ref(), base.as_ref())?;
        if let Some(earlier) = earlier {
            recipe.start_from(&earlier)?;
        }
        if self.task == Task::Moves && style.is_none() {
            tracing::warn!(
                "without --style the network is the same for every player, and only their repertoires differ"
            );
        }
        Ok(recipe)
    }
}
