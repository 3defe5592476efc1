//! Taking over a run's folder, and finding out how far the run in it has come.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use chessprint_config::Settings;
use chessprint_store::{
    Asset, Lease, MetricsLog, Run, RunInfo, SavedModel,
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
    pub metrics: MetricsLog,
    /// The step of the newest intact checkpoint, or 0.
    pub saved_step: u64,
    /// The step of the final model, if the run has finished.
    pub finished_step: Option<u64>,
}

impl RunFolder {
    /// Takes the lease, refuses a folder that holds a different run, makes the assets, and records the run.
    pub fn open(
        path: &Path,
        mut info: RunInfo,
        settings: &Settings,
        asset_makers: Vec<(Asset, AssetMaker<'_>)>,
    ) -> Result<Self> {
        let run = Run::at(path)?;
        let _claim = folder::claim_anywhere(run.folder(), Kind::Run)?;
        let lease = Lease::take(run.folder(), Duration::from_secs_f64(settings.services.timeout_seconds))?;

        let steps = settings.train.steps;
        let saved_step = run.checkpoints().newest_valid()?;
        if run.has_progress()? {
            resume::check(&run, saved_step, &info, settings)?;
        }
        // Whether every step of the earlier run, even one past the checkpoint, is also a step of this run.
        let is_same_run = resume::check(&run, steps, &info, settings).is_ok();

        let earlier_info = if is_same_run || saved_step > 0 { run.info().ok() } else { None };
        let assets = assets::prepare(&run, asset_makers, earlier_info.as_ref())?;
        for asset in &assets {
            info.assets.insert(asset.id.name.clone(), asset.id.checksum.clone());
        }
        run.record(&info, settings)?;

        // Steps past the checkpoint stay for now, since a worker may have outlived the last coordinator.
        let metrics = MetricsLog::resume(&run, if is_same_run { steps } else { saved_step })?;
        let finished_step = finished_step(&run, steps);
        Ok(Self { run, lease, info, assets, metrics, saved_step, finished_step })
    }
}

/// The step of the run's model, unless there is none or it is from before the run was made longer.
fn finished_step(run: &Run, steps: u64) -> Option<u64> {
    let info = SavedModel::read(&run.model()).ok()?.info;
    (info.step == steps || info.has_stopped_early).then_some(info.step)
}
