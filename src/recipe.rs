//! What defines a run, from its flags to the coordinator's job.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chessprint_analysis::{ModelFile, moves::player_vectors, outcome::Split};
use chessprint_coordinator::{Job, Maker, Stock};
use chessprint_dataset::Dataset;
use chessprint_models::{Backend, moves::Lc0};
use chessprint_store::{
    Asset, ModelInfo, Place, Run, Settings, TensorFile, file, misuse,
    settings::{self, Layers, MovesNetwork, OutcomeNetwork},
};

use crate::options::{Common, Flags, Task, Team, Training, adopt};

/// For `train` and `serve coordinator`.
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

/// All that a run is made from, but for its dataset.
pub struct Recipe {
    pub settings: Settings,
    /// A model file whose weights to start from.
    init: Option<Place>,
    /// The files of the style model and the base.
    style: Option<Vec<u8>>,
    base: Option<Vec<u8>>,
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
            recipe.init = Some(recipe.check_start(&earlier)?);
        }
        if self.task == Task::Moves && style.is_none() {
            tracing::warn!(
                "without --style the network is the same for every player, and only their repertoires differ"
            );
        }
        Ok(recipe)
    }
}

impl Recipe {
    /// A style model and a base decide some of the settings.
    pub fn new(mut settings: Settings, style: Option<&Place>, base: Option<&Place>) -> Result<Self> {
        let model = &mut settings.model;
        (model.moves.style, model.moves.base) = Default::default();
        let [style, base] = [style, base]
            .map(|place| place.map(|place| place.read().map(|bytes| (bytes, place.to_string()))).transpose());
        let (style, base) = (style?, base?);
        if let Some((bytes, name)) = &style {
            let info = TensorFile::<ModelInfo>::verify(bytes, name)?;
            info.expect(settings::Task::Style, name)?;
            (model.embedding, model.moves.style) = (info.model.embedding, file::checksum(bytes));
        }
        match (&base, model.moves.network) {
            (Some(_), MovesNetwork::Thesis) => {
                misuse!("the thesis's network cannot start from --base: choose --preset tune")
            }
            (Some((bytes, name)), _) => {
                *model = Lc0::decode(bytes, name)?
                    .shaping(model)
                    .with_context(|| format!("{name} is not a network like Maia's"))?;
            }
            (None, MovesNetwork::Lc0) => misuse!("model.moves.network is lc0, which needs --base"),
            (None, _) => {}
        }
        Ok(Self { settings, init: None, style: style.map(|file| file.0), base: base.map(|file| file.0) })
    }

    /// The model of a run whose network is this one's.
    fn check_start(&self, earlier: &Run) -> Result<Place> {
        let model = earlier.finished_model()?;
        let info = TensorFile::<ModelInfo>::read(&model)?.info;
        info.expect(self.settings.task, &model.to_string())?;
        let is_shape = |key: &str| !key.ends_with("dropout") && !key.starts_with("model.repertoire.");
        let changes = self.settings.differences(&Settings { model: info.model, ..self.settings.clone() })?;
        if let Some((key, was, now)) = changes.into_iter().find(|(key, ..)| is_shape(key)) {
            misuse!(
                "--init needs the same network, but {key} is {was} in {} and {now} here",
                earlier.folder()
            );
        }
        Ok(model)
    }

    /// Whether planning needs more of the dataset than its players.
    pub fn needs_games(&self) -> bool {
        self.style.is_some() || self.settings.task == settings::Task::Outcome
    }

    pub fn job<'a>(&'a self, dataset: &'a Dataset, out: &Path) -> Result<Job<'a>> {
        let mut assets = Vec::<(Asset, Maker<'a>)>::new();
        for (asset, bytes) in [(Asset::Style, &self.style), (Asset::Base, &self.base)] {
            assets.extend(bytes.as_ref().map(|bytes| (asset, Box::new(|| Ok(bytes.clone())) as Maker<'a>)));
        }
        if let Some(bytes) = &self.style {
            let vectors = || {
                let file = ModelFile::decode(
                    bytes.clone(),
                    "the style model",
                    Backend::open(&self.settings.runtime)?,
                )?;
                player_vectors(&file.model, dataset, &self.settings)?.encode()
            };
            assets.push((Asset::Vectors, Box::new(vectors)));
        }
        let (mut settings, mut stock) =
            (self.settings.clone(), Stock { counts: dataset.counts().into(), ..Stock::default() });
        if settings.task == settings::Task::Outcome {
            let split = Split::of(dataset, &settings.train)?;
            (stock.training, stock.validation) = (split.training.clone(), split.validation.clone());
            if settings.validate.each_epoch {
                settings.validate.every = split.training.len().div_ceil(settings.batch.examples) as u64;
            }
            if settings.model.outcome.network == OutcomeNetwork::Fusion {
                assets.push((Asset::Vocabulary, Box::new(move || split.vocabulary(dataset)?.encode())));
            }
        }
        Ok(Job {
            out: out.into(),
            data: dataset.folder().clone(),
            fingerprint: dataset.fingerprint().into(),
            init: self.init.clone(),
            settings,
            stock,
            assets,
        })
    }
}
