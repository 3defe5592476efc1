//! `--init FILE`: first weights that were saved by another program.

use anyhow::Result;
use chessprint_config::{ModelConfig, ModelInfo, Settings, misuse};
use chessprint_models::{
    StyleModel,
    moves::MoveModel,
    outcome::{OutcomeModel, Vocabulary},
};
use chessprint_nn::{Backend, Parameters};
use chessprint_store::{Location, SavedModel, ScratchFolder, Seed, plain_weights};

use crate::Options;

/// What the names start with of the tensors in a model file or checkpoint that are not the network's.
const OTHER_TENSORS: [&str; 9] = [
    "whitening.",
    "book.",
    "parts.",
    "calibration.",
    "vocabulary.",
    "optimiser.",
    "best.",
    "patience",
    "loss.",
];

/// The weights as a model file, which lasts as long as this value.
pub struct ImportedWeights(ScratchFolder);

impl ImportedWeights {
    /// Fails unless `file` has just the tensors of the network that `settings` describe.
    pub fn new(file: &Location, settings: &Settings, options: &Options) -> Result<Self> {
        let mut given = plain_weights(&file.read()?, &file.to_string())?;
        let info = ModelInfo::new(settings.task, &settings.model, 0);
        let parameters = parameters_of(&info.config, options)?;
        let mut fault = parameters.load(&mut given).err().map(|error| error.to_string());
        if fault.is_none() {
            let unknown =
                given.keys().find(|name| !OTHER_TENSORS.iter().any(|other| name.starts_with(other)));
            fault = unknown.map(|name| format!("the network has no {name}"));
        }
        if let Some(fault) = fault {
            misuse!(
                "{file} does not fit the network of the preset {}: {fault}. Give the --preset and the model. settings \
                 that it was made with",
                settings.preset
            );
        }
        let imported = Self(ScratchFolder::new()?);
        imported.location().write(&SavedModel { info, arrays: parameters.save()? }.encode()?)?;
        Ok(imported)
    }

    pub fn location(&self) -> Location {
        Location::on_disk(&self.0.path().join("init.safetensors"))
    }
}

fn parameters_of(config: &ModelConfig, options: &Options) -> Result<Parameters> {
    let seed = Seed(0);
    Ok(match config {
        ModelConfig::Style(config) => {
            StyleModel::new(config, seed, options.context_on(Backend::Cpu))?.parameters
        }
        ModelConfig::Moves(config) => MoveModel::new(config, None, seed, Backend::Cpu)?.parameters,
        ModelConfig::Outcome(config) => {
            OutcomeModel::new(config, Vocabulary::default(), seed, Backend::Cpu)?.parameters
        }
    })
}
