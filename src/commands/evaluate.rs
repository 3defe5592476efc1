use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use chessprint_analysis::{
    ModelFile,
    evaluation::{Evaluator, Group},
    report,
};
use chessprint_dataset::Dataset;
use chessprint_games::PlayerId;
use chessprint_models::{Backend, Fitting};
use chessprint_store::{MetricsLog, ModelInfo, Place, Run, RunInfo, Settings, Share, TensorFile, file};
use chessprint_telemetry::counted;
use rayon::prelude::*;
use serde_json::json;

use crate::{
    options::{Common, Computing, Prior},
    output::Output,
    tables,
};

/// The folder in a run that holds an unfinished evaluation's vectors.
const WORKPLACE: &str = "evaluation";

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
        let (settings, info) =
            (common.settings_from(&run, "evaluate.", &[&self.prior, &self.computing])?, run.info()?);
        let (dataset, backend) =
            (Dataset::open(self.data.as_ref().unwrap_or(&info.data))?, Backend::open(&settings.runtime)?);
        let is_own = dataset.fingerprint() == info.fingerprint;
        ensure!(
            is_own || self.data.is_some(),
            "{} is no longer the run's dataset: name one with --data",
            dataset.folder()
        );

        let mut stem = String::from("report");
        let file = match &self.checkpoint {
            None => ModelFile::read(&run.finished_model()?, backend)?,
            Some(choice) => {
                let checkpoint = ModelFile::read(&find_checkpoint(&run, choice)?, backend)?;
                let other = (!is_own).then(|| own_dataset(&info, Dataset::open)).transpose()?;
                stem += &format!("-step-{}", checkpoint.model.step);
                finish(&checkpoint, other.as_ref().unwrap_or(&dataset), &run, backend)?
            }
        };
        if !is_own {
            stem += &format!("-on-{}", dataset.fingerprint().replace(|c: char| !c.is_ascii_hexdigit(), ""));
        }
        let Some(share) = self.part else {
            return evaluate(&run, &file, &dataset, &settings, &stem, common.output());
        };
        let blocks =
            Evaluator::new(&file, &dataset, &settings, &run.folder().join(WORKPLACE))?.prepare(share)?;
        common.output().result(&json!({"blocks_embedded": blocks}), || {
            [format!("This part is done: it embedded {} of players", counted(blocks, "block"))]
        })
    }
}

fn find_checkpoint(run: &Run, choice: &Path) -> Result<Place> {
    let steps = run.checkpoints().steps()?;
    let step = match choice.to_str().map(|text| (text, text.parse::<u64>())) {
        Some(("latest", _)) => run.checkpoints().newest_whole()?,
        Some((_, Ok(step))) => step,
        // Another run's file may have been trained on the players whom this one holds out.
        _ => {
            let is_chosen = |step: &&u64| {
                let own = run.checkpoints().at(**step).path().and_then(|path| path.canonicalize().ok());
                own.is_some() && own == choice.canonicalize().ok()
            };
            steps.iter().find(is_chosen).copied().unwrap_or(u64::MAX)
        }
    };
    if !steps.contains(&step) {
        bail!("{} has no checkpoint {}: it has those of the steps {steps:?}", run.folder(), choice.display());
    }
    Ok(run.checkpoints().at(step))
}

/// Fits to a checkpoint what training fits at its end, on the same games.
fn finish(checkpoint: &ModelFile, dataset: &Dataset, run: &Run, backend: Backend) -> Result<ModelFile> {
    let (settings, model) = (run.settings()?, &checkpoint.model);
    ensure!(*model.settings() == settings.model, "that checkpoint does not fit {}", run.folder());
    let mut fitting = Fitting::new(model, &settings);
    for plan in chessprint_coordinator::finish_plans(dataset.counts(), &run.info()?.held_out, &settings) {
        let shards = plan.shards.par_iter().map(|shard| chessprint_ingest::service::windows(dataset, shard));
        let shards =
            shards.collect::<Result<Vec<_>, _>>().map_err(|status| anyhow!("{}", status.message()))?;
        fitting.add(&shards, plan.is_for_calibration)?;
    }
    let info = ModelInfo { step: model.step, model: settings.model.clone() };
    ModelFile::decode(
        TensorFile { info, arrays: fitting.tensors()? }.encode()?,
        "the finished checkpoint",
        backend,
    )
}

/// The dataset that a run was trained on.
fn own_dataset(info: &RunInfo, open: fn(&Path) -> Result<Dataset>) -> Result<Dataset> {
    let found = open(&info.data).ok().filter(|dataset| dataset.fingerprint() == info.fingerprint);
    found.with_context(|| format!("the run's own dataset is no longer at {}", info.data.display()))
}

/// Whether each player was trained on. In another dataset that goes by their names.
fn groups(info: &RunInfo, dataset: &Dataset) -> Result<Vec<Group>> {
    let is_trained = |player: &usize| info.held_out.binary_search(&(*player as u32)).is_err();
    let (players, group) =
        (0..dataset.counts().len(), |is_seen| if is_seen { Group::Seen } else { Group::Unseen });
    if dataset.fingerprint() == info.fingerprint {
        return Ok(players.map(|player| group(is_trained(&player))).collect());
    }
    let warn =
        |error: &anyhow::Error| tracing::warn!("{error}, so held-out players cannot be told from the rest");
    let Ok(own) = own_dataset(info, Dataset::open_players).inspect_err(warn) else {
        return Ok(vec![Group::All; players.len()]);
    };
    let id = |dataset: &Dataset, player| dataset.player(player).map(|player| PlayerId::new(player.name));
    let trained = (0..own.counts().len()).filter(is_trained).map(|player| id(&own, player));
    let trained = trained.collect::<Result<HashSet<_>>>()?;
    let groups = players.map(|player| Ok(group(trained.contains(&id(dataset, player)?))));
    let groups = groups.collect::<Result<Vec<_>>>()?;
    if groups.contains(&Group::Seen) {
        return Ok(groups);
    }
    tracing::warn!(
        "no name here was trained on: these players are new, unless pseudonyms hide that they are not"
    );
    Ok(vec![Group::All; groups.len()])
}

/// Prints the figures, and writes them to the run as `stem.html` and `stem.json`.
pub fn evaluate(
    run: &Run,
    file: &ModelFile,
    dataset: &Dataset,
    settings: &Settings,
    stem: &str,
    output: Output,
) -> Result<()> {
    let groups = groups(&run.info()?, dataset)?;
    let evaluator = Evaluator::new(file, dataset, settings, &run.folder().join(WORKPLACE))?;
    let evaluation = evaluator.run(&|player| groups[player])?;
    let page = run.folder().join(&format!("{stem}.html"));
    run.folder().join(&format!("{stem}.json")).write(file::to_json(&evaluation)?.as_bytes())?;
    page.write(report::render(&evaluation, &MetricsLog::read(&run.metrics())?).as_bytes())?;
    evaluator.clear()?;
    tables::print(&evaluation, output)?;
    output.say(&format!("The report is {page}"))
}
