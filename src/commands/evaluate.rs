use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use chessprint_analysis::{
    ModelFile,
    evaluation::{Evaluator, Group},
    moves, report,
};
use chessprint_dataset::Dataset;
use chessprint_games::PlayerId;
use chessprint_models::{Backend, Fitting, moves::MoveModel};
use chessprint_store::{
    Asset, MetricsLog, ModelInfo, Place, Run, RunInfo, Settings, Share, StepRecord, TensorFile, file, misuse,
    settings::Task,
};
use chessprint_telemetry::counted;
use rayon::prelude::*;
use serde::Serialize;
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
                examination.stem += &format!("-step-{step}");
                run.checkpoints().at(step)
            }
        };
        if !is_own {
            examination.stem +=
                &format!("-on-{}", dataset.fingerprint().replace(|c: char| !c.is_ascii_hexdigit(), ""));
        }
        match info.task {
            Task::Style => self.style(&examination, ModelFile::read(&model, backend)?, backend),
            _ if self.part.is_some() => misuse!("--part is only for a style model"),
            Task::Moves => examination.moves(&model, backend),
            Task::Outcome => anyhow::bail!("OUTCOME"),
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

/// A run that is measured on a dataset. Each method prints the figures, and writes the report.
pub struct Examination<'a> {
    run: &'a Run,
    info: RunInfo,
    dataset: &'a Dataset,
    /// With the run's own split.
    settings: Settings,
    /// Of the report's two files.
    stem: String,
    output: Output,
}

impl<'a> Examination<'a> {
    pub fn new(run: &'a Run, dataset: &'a Dataset, settings: &Settings, output: Output) -> Result<Self> {
        let settings = Settings { train: run.settings()?.train, ..settings.clone() };
        Ok(Self { run, info: run.info()?, dataset, settings, stem: Run::REPORT.into(), output })
    }

    pub fn style(&self, file: &ModelFile) -> Result<()> {
        let groups = groups(&self.info, self.dataset)?;
        let evaluator =
            Evaluator::new(file, self.dataset, &self.settings, &self.run.folder().join(WORKPLACE))?;
        let evaluation = evaluator.run(&|player| groups[player])?;
        self.publish(&evaluation, report::identification, |found, output| {
            evaluator.clear().and_then(|()| tables::print(found, output))
        })
    }

    pub fn moves(&self, model: &Place, backend: Backend) -> Result<()> {
        let read = |place: &Place| MoveModel::decode(&place.read()?, &place.to_string(), backend);
        let asset = |asset: Asset| self.info.assets.contains_key(asset.name()).then(|| self.run.asset(asset));
        let (model, base) = (read(model)?, asset(Asset::Base).as_ref().map(read).transpose()?);
        let style = asset(Asset::Style).map(|place| ModelFile::read(&place, backend)).transpose()?;
        let (base, style) = (base.as_ref(), style.as_ref().map(|file| &file.model));
        let evaluator =
            moves::Evaluator { model: &model, base, style, dataset: self.dataset, settings: &self.settings };
        self.publish(
            &evaluator.run(&groups(&self.info, self.dataset)?)?,
            report::findings,
            tables::print_findings,
        )
    }

    fn publish<T: Serialize>(
        &self,
        found: &T,
        render: fn(&T, &[StepRecord]) -> String,
        print: impl FnOnce(&T, Output) -> Result<()>,
    ) -> Result<()> {
        let [figures, page] =
            ["json", "html"].map(|kind| self.run.folder().join(&format!("{}.{kind}", self.stem)));
        figures.write(file::to_json(found)?.as_bytes())?;
        page.write(render(found, &MetricsLog::read(&self.run.metrics())?).as_bytes())?;
        print(found, self.output)?;
        self.output.say(&format!("The report is {page}"))
    }
}
