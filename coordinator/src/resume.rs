//! Whether a command continues the run that its folder already holds.

use anyhow::Result;
use chessprint_config::{Difference, Settings, Validation, misuse};
use chessprint_store::{Run, RunInfo, file};

/// A setting affects the trained model if its key starts with one of these.
const MODEL_KEY_PREFIXES: [&str; 11] = [
    "task",
    "train.",
    "batch.",
    "model.",
    "loss.",
    "optimiser.",
    "schedule.",
    "whitening.",
    "habits.",
    "calibration.",
    "validate.patience",
];

/// A hash that is equal for runs that compute the same model.
pub fn identity(info: &RunInfo, settings: &Settings) -> Result<String> {
    let mut differences = settings.differences(&Settings::defaults()?)?;
    differences.retain(|difference| affects_model(&difference.key, &settings.validate));
    let inputs = (&info.task, &info.fingerprint, &info.init, differences);
    Ok(file::checksum(format!("{inputs:?}").as_bytes()))
}

/// Refuses to continue `run` from `step` unless it would produce the model of a run started with `settings`. Its
/// dataset may have lost people since, and then has the run's among its `former_fingerprints`.
pub fn check(
    run: &Run,
    step: u64,
    info: &RunInfo,
    former_fingerprints: &[String],
    settings: &Settings,
) -> Result<()> {
    let old_info = run.info()?;
    let old_settings = run.settings()?;
    let folder = run.folder();
    if info.task != old_info.task {
        misuse!("{folder} holds a run of `train {}`: choose another --out", old_info.task.name());
    }
    let mut conflicts = Vec::new();
    if info.fingerprint != old_info.fingerprint && !former_fingerprints.contains(&old_info.fingerprint) {
        conflicts.push(format!("the dataset is not the one that was at {}", old_info.data.display()));
    }
    if info.init != old_info.init {
        conflicts.push("--init names other weights than before".into());
    }
    for Difference { key, was, now } in settings.differences(&old_settings)? {
        let change = format!("{key} was {was} and is now {now}");
        if key == "train.steps" {
            if let Some(reason) = why_length_cannot_change(step, &old_settings, settings) {
                conflicts.push(format!("{change}, {reason}"));
            }
        } else if affects_model(&key, &settings.validate) {
            conflicts.push(change);
        }
    }
    if !conflicts.is_empty() {
        if settings.preset != old_settings.preset {
            conflicts
                .insert(0, format!("the preset was {} and is now {}", old_settings.preset, settings.preset));
        }
        misuse!(
            "{folder} holds a different run: {}. Choose another --out, and add --init {folder} to fine-tune",
            conflicts.join("; ")
        );
    }
    Ok(())
}

/// With early stopping, how a run is validated also decides where it ends.
fn affects_model(key: &str, validation: &Validation) -> bool {
    let affects_early_stopping = validation.patience > 0 && key.starts_with("validate.");
    affects_early_stopping || MODEL_KEY_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// `None` if the `steps_taken` under the old `train.steps` are those that the new one would have led to.
fn why_length_cannot_change(steps_taken: u64, old: &Settings, new: &Settings) -> Option<String> {
    if new.train.steps < steps_taken {
        return Some(format!("with {steps_taken} steps already taken"));
    }
    // A run also validates at its last step, where a longer run might not have.
    if steps_taken == old.train.steps
        && old.validate.patience > 0
        && !steps_taken.is_multiple_of(old.validate.every)
    {
        return Some("and the validation at the old last step has counted toward early stopping".into());
    }
    if (1..=steps_taken).any(|step| new.learning_rate(step) != old.learning_rate(step)) {
        return Some("which changes the schedule of the steps already taken".into());
    }
    None
}
