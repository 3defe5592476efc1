use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use chessprint_config::{Settings, Task};
use serde::{Deserialize, Serialize};

use crate::{
    Checkpoints, Location, ModelProgress, file,
    folder::{self, Kind},
};

/// A move model is trained with this many vectors of each player. Each leaves out the games whose row, modulo this, is its own.
pub const VECTOR_FOLDS: usize = 4;

const INFO_FILE: &str = "run.json";
const CONFIG_FILE: &str = "config.toml";
/// What the first line of `config.toml` starts with. The checksum is of the rest.
const CHECKSUM_PREFIX: &str = "# checksum ";

/// What a run is, apart from its settings: `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    /// What is being learnt.
    pub task: Task,
    /// Where the dataset was when the run last trained.
    pub data: PathBuf,
    /// The dataset's fingerprint.
    pub fingerprint: String,
    /// The checksum of the model that the run started from, if it did not start from its seed.
    pub init: Option<String>,
    /// The players, by their index in the dataset, who are kept out of training. Sorted.
    pub held_out: Vec<u32>,
    /// The checksum of each asset, by its name.
    pub assets: BTreeMap<String, String>,
}

/// A file that a run is given before its first step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asset {
    /// The frozen style model.
    Style,
    /// The lc0 network to start from, as it was given.
    Base,
    /// The frozen Maias that a move model takes in when it is finished.
    Family,
    /// The names of the players that training sees.
    Vocabulary,
}

impl Asset {
    /// Its file's name, which also identifies it in the protocol.
    pub fn name(self) -> &'static str {
        match self {
            Self::Style => "style.safetensors",
            Self::Base => "base.pb.gz",
            Self::Family => "family.safetensors",
            Self::Vocabulary => "vocabulary.safetensors",
        }
    }
}

/// The layout of a run's folder.
#[derive(Clone)]
pub struct Run {
    folder: Location,
}

impl Run {
    /// The name, without `.html` or `.json`, of the report on the finished model and the run's own dataset.
    pub const REPORT: &str = "report";
    /// The same with `evaluate.quick`, which must not replace a full one.
    pub const QUICK_REPORT: &str = "report-quick";

    /// The run in `folder`, which may not have begun.
    pub fn at(folder: &Path) -> Result<Self> {
        Ok(Self { folder: Location::parse(folder)? })
    }

    /// A run that has begun, or the one inside a project folder.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { folder: folder::find(&Location::parse(path)?, Kind::Run, INFO_FILE)? })
    }

    /// The folder.
    pub fn folder(&self) -> &Location {
        &self.folder
    }

    /// Whether a coordinator has ever opened it.
    pub fn has_begun(&self) -> Result<bool> {
        self.folder.join(INFO_FILE).exists()
    }

    /// Whether it has a checkpoint or a model to lose.
    pub fn has_progress(&self) -> Result<bool> {
        Ok(!self.checkpoints().steps()?.is_empty() || self.model().exists()?)
    }

    /// Writes `config.toml` and `run.json`.
    pub fn record(&self, info: &RunInfo, settings: &Settings) -> Result<()> {
        let settings = Settings { select: settings.select.for_storing(), ..settings.clone() };
        let text = settings.to_toml()?;
        let checksum = file::checksum(text.as_bytes());
        self.folder.join(CONFIG_FILE).write(format!("{CHECKSUM_PREFIX}{checksum}\n{text}").as_bytes())?;
        self.folder.join(INFO_FILE).write(file::to_json(info)?.as_bytes())
    }

    /// Reads `run.json`.
    pub fn info(&self) -> Result<RunInfo> {
        file::read_json(&self.folder.join(INFO_FILE))
    }

    /// Reads `config.toml`. In format version 1 it has no checksum.
    pub fn settings(&self) -> Result<Settings> {
        let config = self.folder.join(CONFIG_FILE);
        let text = String::from_utf8_lossy(&config.read()?).replace("\r\n", "\n");
        if let Some((checksum, rest)) =
            text.strip_prefix(CHECKSUM_PREFIX).and_then(|text| text.split_once('\n'))
        {
            ensure!(
                checksum == file::checksum(rest.as_bytes()),
                "{config} is damaged, or has been edited: restore it, or remove its first line to keep the edit"
            );
        }
        Settings::from_toml(&text).with_context(|| format!("{config} is damaged"))
    }

    /// Where the finished model goes.
    pub fn model(&self) -> Location {
        self.folder.join("model.safetensors")
    }

    /// Where the finished model is, or an error if training has never ended. It warns if the run has since been made
    /// longer.
    pub fn finished_model(&self) -> Result<Location> {
        if !self.model().exists()? {
            bail!("{} has not finished training: run its `train` command again", self.folder);
        }
        if let Some(step) = self.superseded_step()? {
            tracing::warn!(
                "{} has been made longer and has not finished, so this is its earlier model, of step {step}",
                self.folder
            );
        }
        Ok(self.model())
    }

    /// Whether it has the model of its last step.
    pub fn is_finished(&self) -> Result<bool> {
        Ok(self.model().exists()? && self.superseded_step()?.is_none())
    }

    /// The model's step, if the run has been made longer since. The model stays until the next takes its place.
    fn superseded_step(&self) -> Result<Option<u64>> {
        // Damage is for whoever reads the model to report.
        let Some(progress) = ModelProgress::read(&self.model())? else { return Ok(None) };
        if !self.folder.join(CONFIG_FILE).exists()? {
            return Ok(None);
        }
        let is_superseded = !progress.ends_run_of(self.settings()?.train.steps);
        Ok(is_superseded.then_some(progress.step))
    }

    /// Where an asset is kept.
    pub fn asset(&self, asset: Asset) -> Location {
        self.assets().join(asset.name())
    }

    /// The folder of the assets.
    pub fn assets(&self) -> Location {
        self.folder.join("assets")
    }

    /// The folder of what is computed before the first step, and can be computed again.
    pub fn prepared(&self) -> Location {
        self.folder.join("prepared")
    }

    /// Where the log of steps is.
    pub fn metrics(&self) -> Location {
        self.folder.join("metrics.jsonl")
    }

    /// Where the coordinator keeps the run's status, for when it is gone.
    pub fn status(&self) -> Location {
        self.folder.join("status.json")
    }

    /// The saved steps.
    pub fn checkpoints(&self) -> Checkpoints {
        Checkpoints { folder: self.folder.join("checkpoints") }
    }
}
