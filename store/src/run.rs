use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::{
    Checkpoints, Place, Settings, file,
    folder::{self, Kind},
    settings,
};

const INFO: &str = "run.json";
const CONFIG: &str = "config.toml";

/// What a run is, apart from its settings: `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    /// What is being learnt.
    pub task: String,
    /// Where the dataset was when the run last trained.
    pub data: PathBuf,
    /// The dataset's fingerprint.
    pub fingerprint: String,
    /// The checksum of the model that the run started from, if it did not start from its seed.
    pub init: Option<String>,
    /// The players, by their index in the dataset, who are kept out of training. Sorted.
    pub held_out: Vec<u32>,
}

/// What a checkpoint or a model file says of itself, so that it can be used alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    /// The steps that it has been trained for.
    pub step: u64,
    /// The network's shape.
    pub model: settings::Model,
}

/// The layout of a run's folder.
#[derive(Clone)]
pub struct Run {
    folder: Place,
}

impl Run {
    /// The run in `folder`, which may not have begun.
    pub fn at(folder: &Path) -> Result<Self> {
        Ok(Self { folder: Place::parse(folder)? })
    }

    /// A run that has begun, or the one inside a project folder.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { folder: folder::find(&Place::parse(path)?, Kind::Run, INFO)? })
    }

    /// The folder.
    pub fn folder(&self) -> &Place {
        &self.folder
    }

    /// Whether it has a checkpoint or a model to lose.
    pub fn has_progress(&self) -> Result<bool> {
        Ok(!self.checkpoints().steps()?.is_empty() || self.model().exists()?)
    }

    /// Writes what the run is and how it is set.
    pub fn record(&self, info: &RunInfo, settings: &Settings) -> Result<()> {
        let settings = Settings { select: settings.select.for_storing(), ..settings.clone() };
        self.folder.join(CONFIG).write(settings.to_toml()?.as_bytes())?;
        self.folder.join(INFO).write(file::to_json(info)?.as_bytes())
    }

    /// Reads `run.json`.
    pub fn info(&self) -> Result<RunInfo> {
        file::read_json(&self.folder.join(INFO))
    }

    /// Reads `config.toml`.
    pub fn settings(&self) -> Result<Settings> {
        let config = self.folder.join(CONFIG);
        Settings::from_toml(&String::from_utf8_lossy(&config.read()?))
            .with_context(|| format!("{config} is damaged"))
    }

    /// Where the finished model goes.
    pub fn model(&self) -> Place {
        self.folder.join("model.safetensors")
    }

    /// Where the finished model is, or an error if training has not ended.
    pub fn finished_model(&self) -> Result<Place> {
        if !self.model().exists()? {
            bail!("{} has not finished training: run its `train` command again", self.folder);
        }
        Ok(self.model())
    }

    /// Where the log of steps is.
    pub fn metrics(&self) -> Place {
        self.folder.join("metrics.jsonl")
    }

    /// The saved steps.
    pub fn checkpoints(&self) -> Checkpoints {
        Checkpoints { folder: self.folder.join("checkpoints") }
    }
}
