//! Taking over a run's folder, and finding out how far the run in it has come.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use chessprint_config::{Settings, misuse};
use chessprint_store::{
    Asset, Lease, MetricsLog, ModelProgress, NewerFormat, Run, RunInfo, SavedModel,
    folder::{self, Kind},
};

use crate::{
    assets::{self, AssetMaker, StoredAsset},
    resume,
};

/// A run's folder, which this process alone may write.
pub struct RunFolder {
    pub run: Run,
    pub lease: Arc<Lease>,
    /// As it is now recorded in the folder.
    pub info: RunInfo,
    pub assets: Vec<StoredAsset>,
    /// Whether what the folder held before is of this same run.
    pub is_continued: bool,
    /// The step of the final model, or else of the newest intact checkpoint, or else 0.
    pub saved_step: u64,
    /// `None` if the run has finished, since its log is then never touched again.
    pub metrics: Option<MetricsLog>,
}

/// How far the files in a folder take its run.
struct StoredWork {
    /// Where the run would go on from.
    saved_step: u64,
    /// The most steps that any file shows.
    steps_taken: u64,
    is_finished: bool,
}

impl RunFolder {
    /// Takes the lease, refuses a folder that holds a different run, makes the assets, and records the run.
    pub fn open(
        path: &Path,
        mut info: RunInfo,
        former_fingerprints: &[String],
        settings: &Settings,
        asset_makers: Vec<(Asset, AssetMaker<'_>)>,
    ) -> Result<Self> {
        let run = Run::at(path)?;
        let _claim = folder::claim_anywhere(run.folder(), Kind::Run)?;
        let lease = Lease::take(run.folder(), Duration::from_secs_f64(settings.services.timeout_seconds))?;

        let steps = settings.train.steps;
        let StoredWork { saved_step, steps_taken, is_finished } = StoredWork::of(&run, steps)?;
        if run.has_progress()? {
            resume::check(&run, steps_taken, &info, former_fingerprints, settings)?;
        }
        if saved_step == 0 && steps_taken > 0 {
            let folder = run.folder();
            misuse!(
                "{folder} finished at step {steps_taken}, and has no checkpoint to go on from: choose another --out, \
                 and add --init {folder} to fine-tune"
            );
        }
        // Whether every step of the earlier run, even one past the checkpoint, is also a step of this run.
        let is_same_run = resume::check(&run, steps, &info, former_fingerprints, settings).is_ok();

        let earlier_info = if is_same_run || saved_step > 0 { run.info().ok() } else { None };
        let assets = assets::prepare(&run, asset_makers, earlier_info.as_ref())?;
        for asset in &assets {
            info.assets.insert(asset.id.name.clone(), asset.id.checksum.clone());
        }
        run.record(&info, settings)?;

        let mut metrics = None;
        if !is_finished {
            // Steps past the checkpoint stay for now, since a worker may have outlived the last coordinator.
            metrics = Some(MetricsLog::resume(&run, if is_same_run { steps } else { saved_step })?);
        }
        Ok(Self { run, lease, info, assets, is_continued: earlier_info.is_some(), saved_step, metrics })
    }
}

impl StoredWork {
    /// For a run that is to have so many steps.
    fn of(run: &Run, steps: u64) -> Result<Self> {
        let checkpoints = run.checkpoints();
        let model = intact_model(run)?;
        if let Some(model) = model
            && model.ends_run_of(steps)
        {
            let newest = checkpoints.steps()?.first().copied().unwrap_or(0);
            return Ok(Self {
                saved_step: model.step,
                steps_taken: newest.max(model.step),
                is_finished: true,
            });
        }
        let saved_step = checkpoints.newest_valid()?;
        let model_step = model.map_or(0, |model| model.step);
        Ok(Self { saved_step, steps_taken: saved_step.max(model_step), is_finished: false })
    }
}

/// `None` if the run has no model, or a damaged one that can be made again from a checkpoint.
fn intact_model(run: &Run) -> Result<Option<ModelProgress>> {
    let model = run.model();
    if !model.exists()? {
        return Ok(None);
    }
    match SavedModel::verify(&model.read()?, &model.to_string()) {
        Ok(info) => Ok(Some(ModelProgress { step: info.step, has_stopped_early: info.has_stopped_early })),
        Err(error) if error.is::<NewerFormat>() => Err(error),
        Err(error) if run.checkpoints().steps()?.is_empty() => {
            Err(error).context("the run has no checkpoint, so restore its model or choose another --out")
        }
        Err(error) => {
            tracing::warn!("{error:#}; it is made again from the last checkpoint");
            Ok(None)
        }
    }
}
