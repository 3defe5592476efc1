//! From a request to the settings and files that a run is made from, and on to the coordinator's [`RunSpec`].

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use chessprint_analysis::{moves::MimickedPlayer, outcome::vocabulary};
use chessprint_config::{
    Difference, Layers, ModelInfo, MovesNetwork, Settings, StyleNetworkKind, differences, misuse,
};
use chessprint_coordinator::{AssetMaker, GameSplit, RunSpec, SamplingIndex, SplitMaker};
use chessprint_dataset::{Dataset, Forgotten, Split};
use chessprint_models::moves::{Base, FamilyTensors, MoveModel};
use chessprint_nn::Backend;
use chessprint_store::{Asset, Location, Run, SavedModel, file};

use super::{family, weights_file::ImportedWeights};
use crate::{Options, Task, TrainRequest, jobs::forget::hide_in_settings};

/// The settings that decide what is kept out of training.
const SPLIT: [&str; 4] = ["train.holdout", "train.split_seed", "train.test_since", "train.reserve"];

/// A dataset with more games is split for the outcome task while the coordinator already answers, and only once.
const MAX_GAMES_SPLIT_AT_START: u32 = 50_000;

/// All that a run is made from.
pub struct Recipe {
    pub settings: Settings,
    pub data: PathBuf,
    pub out: PathBuf,
    /// A model file whose weights to start from.
    init: Option<Location>,
    /// Keeps that file, if it was made from another program's.
    imported: Option<ImportedWeights>,
    /// For moves, the bytes of the style model and of the base.
    style: Option<Vec<u8>>,
    base: Option<Vec<u8>>,
    family: FamilyTensors,
}

impl Recipe {
    /// Resolves the settings. An earlier run, a style model and a base each decide some of them.
    pub fn new(request: &TrainRequest, options: &Options) -> Result<Self> {
        if request.task != Task::Moves && (request.style.is_some() || request.base.is_some()) {
            misuse!("--style and --base are for `train moves`");
        }
        let weights_file = request.init.as_deref().filter(|path| names_a_weights_file(path));
        let earlier =
            request.init.as_deref().filter(|_| weights_file.is_none()).map(Run::open).transpose()?;
        // What the earlier run was given, this one is given too.
        let inherited =
            |asset| Some(earlier.as_ref()?.asset(asset)).filter(|file| file.exists().unwrap_or(true));
        let style = match &request.style {
            Some(run) => Some(Run::open(run)?.finished_model()?),
            None => inherited(Asset::Style),
        };
        let base = match &request.base {
            Some(path) if names_a_network(path) => Some(Location::parse(path)?),
            Some(run) => Some(MimickedPlayer::answering_model(&Run::open(run)?)?),
            None => inherited(Asset::Base),
        };

        let mut implied = Layers::default();
        if base.is_some() {
            let usual = if style.is_some() { "tune" } else { "population" };
            implied.set("preset", &preset_of_run(&request.out, usual), "--base");
        }
        if let Some(earlier) = &earlier {
            implied.inherit(&earlier.settings()?, "model.")?;
        }
        let mut recipe = Self {
            settings: training_settings(request.task, &options.over(implied))?,
            data: request.data.clone(),
            out: request.out.clone(),
            init: None,
            imported: None,
            style: None,
            base: None,
            family: FamilyTensors::default(),
        };
        if let Some(style) = &style {
            recipe.add_style(style)?;
        }
        match &base {
            Some(base) => recipe.add_base(base)?,
            None if recipe.settings.model.moves.shape.network == MovesNetwork::Lc0 => {
                misuse!("model.moves.network is lc0, which needs --base")
            }
            None => {}
        }
        if let Some(earlier) = &earlier {
            recipe.start_from(earlier)?;
        }
        recipe.add_family(request.base.as_deref())?;
        if let Some(file) = weights_file {
            let imported = ImportedWeights::new(&Location::parse(file)?, &recipe.settings, options)?;
            recipe.init = Some(imported.location());
            recipe.imported = Some(imported);
        }
        Ok(recipe)
    }

    /// Tells the user what they may not expect of the model.
    pub fn announce(&self) {
        if !self.family.ratings.is_empty() {
            tracing::info!("the model takes in the Maias for the ratings {:?}", self.family.ratings);
        }
        if self.settings.task == Task::Moves && self.style.is_none() {
            tracing::warn!(
                "without --style the network is the same for every player, and only their repertoires differ"
            );
        }
    }

    fn add_style(&mut self, style: &Location) -> Result<()> {
        let bytes = style.read()?;
        let name = style.to_string();
        self.settings.model.embedding = SavedModel::verify(&bytes, &name)?.style(&name)?.embedding;
        self.settings.model.moves.style = file::checksum(&bytes);
        self.style = Some(bytes);
        Ok(())
    }

    fn add_base(&mut self, base: &Location) -> Result<()> {
        let bytes = base.read()?;
        let name = base.to_string();
        let moves = &mut self.settings.model.moves;
        match moves.shape.network {
            MovesNetwork::Thesis => {
                misuse!("the thesis's network cannot start from --base: choose --preset tune")
            }
            MovesNetwork::Compact | MovesNetwork::Lc0 | MovesNetwork::Maia3 => {}
        }
        let base = Base::decode(&bytes, &name)?;
        moves.shape = base.shape(&moves.shape);
        moves.base = base.checksum().into();
        // Layers that do not fit each other are found now, and not by a worker.
        MoveModel::decode(&bytes, &name, Backend::Cpu)?;
        self.base = Some(bytes);
        Ok(())
    }

    /// Takes the family of the model that the run starts from, or else the Maias beside its `base`.
    fn add_family(&mut self, base: Option<&Path>) -> Result<()> {
        let moves = &mut self.settings.model.moves.shape;
        if self.settings.task == Task::Moves && moves.family_share > 0.0 {
            self.family = match (&self.init, &self.base) {
                (Some(init), _) => FamilyTensors::of_model(&init.read()?, &init.to_string())?,
                (None, Some(base)) => FamilyTensors::of_model(base, "the base")?,
                (None, None) => FamilyTensors::default(),
            };
            if let Some(base) = base.filter(|_| self.init.is_none() && self.family.ratings.is_empty()) {
                self.family = family::beside(base, moves)?;
            }
        }
        moves.family.clone_from(&self.family.ratings);
        Ok(())
    }

    /// Takes the first weights from a run whose network is this one's.
    fn start_from(&mut self, earlier: &Run) -> Result<()> {
        let model = earlier.finished_model()?;
        let folder = earlier.folder();
        let theirs = SavedModel::verify(&model.read()?, &model.to_string())?;
        theirs.expect(self.settings.task, &model.to_string())?;

        let ours = ModelInfo::new(self.settings.task, &self.settings.model, 0);
        if theirs.assets.style != ours.assets.style {
            misuse!(
                "--init needs the same network, but model.moves.style differs: {folder} had another --style"
            );
        }
        if theirs.assets.base != ours.assets.base {
            misuse!(
                "--init needs the same network, but model.moves.base differs: {folder} had another --base"
            );
        }
        for Difference { key, was, now } in differences(&theirs.config, &ours.config)? {
            let shapes_the_weights = !key.ends_with("dropout")
                && !key.starts_with("model.repertoire.")
                && !key.starts_with("model.moves.family");
            if shapes_the_weights {
                misuse!("--init needs the same network, but {key} is {was} in {folder} and {now} here");
            }
        }
        let changes = self.settings.differences(&earlier.settings()?)?;
        if let Some(Difference { key, was, now }) =
            changes.iter().find(|change| SPLIT.contains(&change.key.as_str()))
        {
            tracing::warn!(
                "{key} is {was} in {folder} and {now} here, so it may have been trained on what is now held out"
            );
        }
        self.init = Some(model);
        Ok(())
    }

    /// Opens as little of the dataset as [`spec`](Self::spec) needs.
    pub fn open_for_planning(&self) -> Result<Dataset> {
        let players = Dataset::open_players(&self.data)?;
        if self.settings.task == Task::Outcome && !self.defers_split(&players) {
            Dataset::open(&self.data)
        } else {
            Ok(players)
        }
    }

    /// Not if a setting or an asset follows from the split, since workers are told of those at once.
    fn defers_split(&self, dataset: &Dataset) -> bool {
        let settings = &self.settings;
        dataset.games() > MAX_GAMES_SPLIT_AT_START
            && !settings.validate.each_epoch
            && !settings.model.outcome.network.reads_names()
    }

    fn split_maker(&self, dataset: &Dataset) -> SplitMaker {
        let data = self.data.clone();
        let train = self.settings.train.clone();
        let fingerprint = dataset.fingerprint().to_owned();
        Box::new(move || {
            let dataset = Dataset::open(&data)?;
            ensure!(
                dataset.fingerprint() == fingerprint,
                "{} was replaced while the run began",
                dataset.folder()
            );
            let Split { training, validation, .. } = Split::of(&dataset, &train)?;
            Ok(GameSplit { training, validation })
        })
    }

    /// What the coordinator is given.
    pub fn spec<'a>(&'a self, dataset: &'a Dataset) -> Result<RunSpec<'a>> {
        let mut spec = RunSpec {
            out: self.out.clone(),
            data: dataset.folder().clone(),
            fingerprint: dataset.fingerprint().into(),
            former_fingerprints: dataset.former_fingerprints().into(),
            init: self.init.clone(),
            settings: self.settings.clone(),
            sampling_index: SamplingIndex {
                counts: dataset.games_per_player().into(),
                ..SamplingIndex::default()
            },
            split: None,
            assets: Vec::new(),
        };
        hide_in_settings(&Forgotten::read(&Location::parse(&self.out)?)?, &mut spec.settings);
        match self.settings.task {
            Task::Style => {}
            Task::Moves => spec.assets = self.move_assets(),
            Task::Outcome if self.defers_split(dataset) => spec.split = Some(self.split_maker(dataset)),
            Task::Outcome => split_games(&mut spec, dataset)?,
        }
        Ok(spec)
    }

    fn move_assets(&self) -> Vec<(Asset, AssetMaker<'_>)> {
        let mut assets: Vec<(Asset, AssetMaker<'_>)> = Vec::new();
        if let Some(style) = &self.style {
            assets.push((Asset::Style, Box::new(|| Ok(style.clone()))));
        }
        if let Some(base) = &self.base {
            assets.push((Asset::Base, Box::new(|| Ok(base.clone()))));
        }
        if !self.family.ratings.is_empty() {
            assets.push((Asset::Family, Box::new(|| self.family.encode())));
        }
        assets
    }
}

/// That of the moves run from a base that is in `out`, so that it resumes whatever is usual now. Otherwise `usual`.
pub fn preset_of_run(out: &Path, usual: &str) -> String {
    match Run::open(out).and_then(|run| run.settings()) {
        Ok(settings) if !settings.model.moves.base.is_empty() => settings.preset,
        _ => usual.into(),
    }
}

/// Whether `model` is a network's file, and not a run. An S3 URL or a missing path is judged by its extension.
pub fn names_a_network(model: &Path) -> bool {
    let looks_like_a_file = !model.is_dir() && model.extension().is_some();
    model.is_file() || (looks_like_a_file && Run::open(model).is_err())
}

fn names_a_weights_file(init: &Path) -> bool {
    init.is_file() || (!init.is_dir() && init.extension().is_some_and(|extension| extension == "safetensors"))
}

/// The settings of a new run of `task`. For style they name this program's custom network and loss, if it has any.
pub fn training_settings(task: Task, options: &Options) -> Result<Settings> {
    let extensions = options.extensions;
    let mut implied = Layers::default();
    if task == Task::Style && extensions.network.is_some() {
        implied.set("model.network", "custom", "this program");
    }
    let mut settings = options.over(implied).set("task", task.name()).settings()?;

    // These record what the run is given.
    settings.model.moves.style.clear();
    settings.model.moves.base.clear();
    if task == Task::Style {
        if settings.model.network == StyleNetworkKind::Custom {
            record_name(
                "network",
                &mut settings.model.custom,
                extensions.network.map(|network| network.name),
            )?;
        }
        if extensions.loss.is_some() || !settings.loss.custom.is_empty() {
            record_name("loss", &mut settings.loss.custom, extensions.loss.map(|loss| loss.name))?;
        }
    }
    Ok(settings)
}

/// Fills in the name of this program's custom network or loss, unless the settings ask for another.
fn record_name(kind: &str, setting: &mut String, own: Option<&str>) -> Result<()> {
    match own {
        Some(own) if setting.is_empty() || setting == own => *setting = own.into(),
        _ if setting.is_empty() => {
            misuse!("this program has no custom {kind}: one is added through the library")
        }
        _ => misuse!("this program lacks the custom {kind} {setting:?}: use the program that it is part of"),
    }
    Ok(())
}

/// The outcome task holds out games, and not players.
fn split_games<'a>(spec: &mut RunSpec<'a>, dataset: &'a Dataset) -> Result<()> {
    let settings = &mut spec.settings;
    let split = Split::of(dataset, &settings.train)?;
    spec.sampling_index.training.clone_from(&split.training);
    spec.sampling_index.validation.clone_from(&split.validation);
    if settings.validate.each_epoch {
        settings.validate.every = split.training.len().div_ceil(settings.batch.examples) as u64;
    }
    if settings.model.outcome.network.reads_names() {
        spec.assets
            .push((Asset::Vocabulary, Box::new(move || vocabulary(dataset, &split.training)?.encode())));
    }
    Ok(())
}
