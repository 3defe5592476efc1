//! What a run is made from, and the coordinator's job that follows from it.

use std::path::Path;

use anyhow::{Context, Result};
use chessprint_analysis::{ModelFile, moves::player_vectors, outcome::Split};
use chessprint_coordinator::{Job, Maker, Stock};
use chessprint_dataset::Dataset;
use chessprint_models::moves::{Lc0, MoveModel};
use chessprint_nn::Backend;
use chessprint_store::{
    Asset, ModelInfo, Place, Run, Settings, TensorFile, file, misuse,
    settings::{self, MovesNetwork, OutcomeNetwork},
};

/// The settings that decide what is kept out of training.
const SPLIT: [&str; 4] = ["train.holdout", "train.split_seed", "train.test_since", "train.reserve"];

/// All that a run is made from, but for its dataset.
pub struct Recipe {
    pub settings: Settings,
    /// A model file whose weights to start from.
    init: Option<Place>,
    /// The files of the style model and the base.
    style: Option<Vec<u8>>,
    base: Option<Vec<u8>>,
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
                // Layers that do not fit each other are found now, and not by a worker.
                MoveModel::decode(bytes, name, Backend::Cpu)?;
            }
            (None, MovesNetwork::Lc0) => misuse!("model.moves.network is lc0, which needs --base"),
            (None, _) => {}
        }
        Ok(Self { settings, init: None, style: style.map(|file| file.0), base: base.map(|file| file.0) })
    }

    /// Takes the first weights from a run whose network is this one's.
    pub fn start_from(&mut self, earlier: &Run) -> Result<()> {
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
        let changes = self.settings.differences(&earlier.settings()?)?;
        if let Some((key, was, now)) = changes.into_iter().find(|(key, ..)| SPLIT.contains(&key.as_str())) {
            tracing::warn!(
                "{key} is {was} in {} and {now} here, so it may have been trained on what is now held out",
                earlier.folder()
            );
        }
        self.init = Some(model);
        Ok(())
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
