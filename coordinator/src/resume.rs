//! Whether a command continues the run that its folder already holds.

use std::path::PathBuf;

use anyhow::Result;
use chessprint_config::{Difference, Settings, misuse};
use chessprint_store::{Asset, Location, Run, RunInfo, file};

use crate::SamplingIndex;

/// The sections of the settings that decide the model.
const DECISIVE: [&str; 10] = [
    "task",
    "train.",
    "batch.",
    "model.",
    "loss.",
    "optimiser.",
    "schedule.",
    "whitening.",
    "calibration.",
    "validate.patience",
];

/// Makes an asset's bytes, which follow from the dataset and the settings.
pub type AssetMaker<'a> = Box<dyn FnOnce() -> Result<Vec<u8>> + 'a>;

/// A run to begin or to resume.
pub struct RunSpec<'a> {
    /// The run's folder.
    pub out: PathBuf,
    /// As resolved.
    pub settings: Settings,
    /// The dataset's folder.
    pub data: Location,
    /// The dataset's fingerprint.
    pub fingerprint: String,
    /// All that planning needs.
    pub sampling_index: SamplingIndex,
    /// They are made only if the run lacks them.
    pub assets: Vec<(Asset, AssetMaker<'a>)>,
    /// A model file whose weights to start from.
    pub init: Option<Location>,
}

/// Equal for jobs that compute the same.
pub fn identity(info: &RunInfo, settings: &Settings) -> Result<String> {
    let mut chosen = settings.differences(&Settings::defaults()?)?;
    chosen.retain(|difference| is_decisive(&difference.key, settings));
    Ok(file::checksum(format!("{:?}", (&info.task, &info.fingerprint, &info.init, chosen)).as_bytes()))
}

fn is_decisive(key: &str, settings: &Settings) -> bool {
    let stops_early = settings.validate.patience > 0 && key.starts_with("validate.");
    stops_early || DECISIVE.iter().any(|section| key.starts_with(section))
}

/// Refuses to continue `run` from `step` unless it would end as one started with `settings` would.
pub fn check(run: &Run, step: u64, info: &RunInfo, settings: &Settings) -> Result<()> {
    let (old_info, old) = (run.info()?, run.settings()?);
    if info.task != old_info.task {
        misuse!("{} holds a run of `train {}`: choose another --out", run.folder(), old_info.task.name());
    }
    let mut changes = Vec::new();
    if info.fingerprint != old_info.fingerprint {
        changes.push(format!("the dataset is not the one that was at {}", old_info.data.display()));
    }
    if info.init != old_info.init {
        changes.push("--init names other weights than before".into());
    }
    for Difference { key, was, now } in settings.differences(&old)? {
        let excuse = match key.as_str() {
            "train.steps" if settings.train.steps < step => format!(", with {step} steps already taken"),
            "train.steps"
                if step == old.train.steps
                    && old.validate.patience > 0
                    && !step.is_multiple_of(old.validate.every) =>
            {
                ", and the validation at the old last step has counted toward early stopping".into()
            }
            "train.steps"
                if (1..=step).all(|step| settings.learning_rate(step) == old.learning_rate(step)) =>
            {
                continue;
            }
            "train.steps" => ", which changes the schedule of the steps already taken".into(),
            _ if is_decisive(&key, settings) => String::new(),
            _ => continue,
        };
        changes.push(format!("{key} was {was} and is now {now}{excuse}"));
    }
    if !changes.is_empty() {
        let folder = run.folder();
        misuse!(
            "{folder} holds a different run: {}. Choose another --out, and add --init {folder} to fine-tune",
            changes.join("; ")
        );
    }
    Ok(())
}
