use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use chessprint_analysis::{ModelFile, evaluation::Evaluator, exposure::own_dataset};
use chessprint_dataset::Dataset;
use chessprint_models::Fitting;
use chessprint_nn::Backend;
use chessprint_store::{ModelInfo, Run, Share, TensorFile, misuse, settings::Task};
use chessprint_telemetry::counted;
use rayon::prelude::*;
use serde_json::json;

use crate::{
    examination::{Examination, WORKPLACE},
    options::{Common, Computing, Prior},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `train` wrote
    run: PathBuf,
    /// Another dataset to measure on, or the run's own if it has moved
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
    /// Measure a checkpoint in place of the finished model: its step, `latest`, or its file in the run
    #[arg(long, value_name = "STEP")]
    checkpoint: Option<PathBuf>,
    /// Only embed share I of N of the games, counting from 0; the same command without --part then finishes
    #[arg(long, value_name = "I/N")]
    part: Option<Share>,
    #[command(flatten)]
    prior: Prior,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let run = Run::open(&self.run)?;
        let (settings, info) = (common.settings_from(&run, &[&self.prior, &self.computing])?, run.info()?);
        let (dataset, backend) =
            (Dataset::open(self.data.as_ref().unwrap_or(&info.data))?, Backend::open(&settings.runtime)?);
        let is_own = dataset.fingerprint() == info.fingerprint;
        ensure!(
            is_own || self.data.is_some(),
            "{} is no longer the run's dataset: name one with --data",
            dataset.folder()
        );

        let mut examination = Examination::new(&run, &dataset, &settings, common.output())?;
        let model = match &self.checkpoint {
            None => run.finished_model()?,
            Some(choice) => {
                let step = find_checkpoint(&run, choice)?;
                examination.checkpoint = Some(step);
                run.checkpoints().at(step)
            }
        };
        match info.task {
            Task::Style => self.style(&examination, ModelFile::read(&model, backend)?, backend),
            _ if self.part.is_some() => misuse!("--part is only for a style model"),
            Task::Moves => examination.moves(&model, backend),
            Task::Outcome => examination.outcome(&model, backend).map(drop),
        }
    }

    fn style(&self, examination: &Examination<'_>, mut file: ModelFile, backend: Backend) -> Result<()> {
        let Examination { run, dataset, settings, info, output, .. } = examination;
        if self.checkpoint.is_some() {
            let other = (dataset.fingerprint() != info.fingerprint)
                .then(|| own_dataset(info, Dataset::open))
                .transpose()?;
            file = finish(&file, other.as_ref().unwrap_or(dataset), run, backend)?;
        }
        let Some(share) = self.part else { return examination.style(&file) };
        let blocks =
            Evaluator::new(&file, dataset, settings, &run.folder().join(WORKPLACE))?.prepare(share)?;
        output.result(&json!({"blocks_embedded": blocks}), || {
            [format!("This part is done: it embedded {} of players", counted(blocks, "block"))]
        })
    }
}

fn find_checkpoint(run: &Run, choice: &Path) -> Result<u64> {
    let steps = run.checkpoints().steps()?;
    let step = match choice.to_str().map(|text| (text, text.parse::<u64>())) {
        Some(("latest", _)) => Some(run.checkpoints().newest_whole()?),
        Some((_, Ok(step))) => Some(step),
        // Another run's file may have been trained on the players whom this one holds out.
        _ => {
            let is_chosen = |step: &&u64| {
                let own = run.checkpoints().at(**step).path().and_then(|path| path.canonicalize().ok());
                own.is_some() && own == choice.canonicalize().ok()
            };
            steps.iter().find(is_chosen).copied()
        }
    };
    step.filter(|step| steps.contains(step)).with_context(|| {
        format!(
            "{} has no checkpoint {}: it has those of the steps {steps:?}",
            run.folder(),
            choice.display()
        )
    })
}

/// Fits to a checkpoint what training fits at its end, on the same games.
fn finish(checkpoint: &ModelFile, dataset: &Dataset, run: &Run, backend: Backend) -> Result<ModelFile> {
    let (settings, model) = (run.settings()?, &checkpoint.model);
    ensure!(*model.settings() == settings.model, "that checkpoint does not fit {}", run.folder());
    let mut fitting = Fitting::new(model, &settings);
    for plan in chessprint_coordinator::finish_plans(dataset.counts(), &run.info()?.held_out, &settings) {
        let shards = plan.shards.par_iter().map(|shard| chessprint_ingest::windows(dataset, shard));
        let shards =
            shards.collect::<Result<Vec<_>, _>>().map_err(|status| anyhow!("{}", status.message()))?;
        fitting.add(&shards, plan.is_for_calibration)?;
    }
    let info = ModelInfo {
        task: Task::Style,
        has_stopped_early: false,
        step: model.step,
        model: settings.model.clone(),
    };
    ModelFile::decode(
        TensorFile { info, arrays: fitting.tensors()? }.encode()?,
        "the finished checkpoint",
        backend,
    )
}
