use anyhow::{Result, anyhow, ensure};
use chessprint_analysis::{
    exposure::{Exposure, training_dataset},
    moves::{MimickedPlayer, MoveEvaluator, portrait},
    outcome::{OutcomeEvaluator, calibrate},
    report::{Report, moves::MovesReport, outcome::OutcomeReport},
    style::{Measured, StyleEvaluator, StyleModelFile},
};
use chessprint_config::{ModelInfo, Settings, Task, misuse};
use chessprint_dataset::{Dataset, Forgotten};
use chessprint_models::{
    ModelContext, PostTrainingFit,
    moves::MoveModel,
    outcome::{OutcomeModel, Vocabulary},
};
use chessprint_store::{Asset, Location, MetricsLog, Partition, Run, RunInfo, SavedModel, file};
use rayon::prelude::*;

use crate::{EvaluateRequest, Options};

/// The folder in a run that holds an unfinished evaluation's vectors.
pub const WORK_FOLDER: &str = "evaluation";

/// A model, and the dataset that it is measured on.
pub struct EvaluationJob {
    run: Run,
    info: RunInfo,
    dataset: Dataset,
    /// With the run's own `[train]`, which says what it held out.
    settings: Settings,
    /// The step that is measured in place of the finished model.
    checkpoint: Option<u64>,
    model_file: Location,
    /// The model that it is compared with.
    other_model_file: Option<Location>,
    context: ModelContext,
}

impl EvaluationJob {
    pub fn open(request: &EvaluateRequest, options: &Options) -> Result<Self> {
        let run = Run::open(&request.run)?;
        let settings = Settings { train: run.settings()?.train, ..options.settings_for(&run)? };
        let info = run.info()?;
        let dataset = Dataset::open(request.data.as_ref().unwrap_or(&info.data))?;
        ensure!(
            dataset.has_had(&info.fingerprint) || request.data.is_some(),
            "{} is no longer the run's dataset: name one with --data",
            dataset.folder()
        );
        let model_file = match request.checkpoint {
            Some(step) => {
                let steps = run.checkpoints().steps()?;
                let folder = run.folder();
                ensure!(
                    steps.contains(&step),
                    "{folder} has no checkpoint {step}: it has those of the steps {steps:?}"
                );
                run.checkpoints().at(step)
            }
            None => run.finished_model()?,
        };
        let other_model_file = match &request.against {
            Some(_) if info.task != Task::Moves => misuse!("--against is only for a move model"),
            Some(other) => Some(Run::open(other)?.finished_model()?),
            None => None,
        };
        let context = options.context(&settings.runtime)?;
        Ok(Self {
            run,
            info,
            dataset,
            settings,
            checkpoint: request.checkpoint,
            model_file,
            other_model_file,
            context,
        })
    }

    /// Where the report goes, as `json` or as `html`. Its name says if it is quick, or of a checkpoint or of another dataset.
    pub fn report_file(&self, extension: &str) -> Location {
        let mut name = if self.settings.evaluate.quick { Run::QUICK_REPORT } else { Run::REPORT }.to_owned();
        if let Some(step) = self.checkpoint {
            name += &format!("-step-{step}");
        }
        if !self.is_own_dataset() {
            name += "-on-";
            name.extend(self.dataset.fingerprint().chars().filter(char::is_ascii_hexdigit));
        }
        self.run.folder().join(&format!("{name}.{extension}"))
    }

    /// Measures the model, and writes the report.
    pub fn run(&self) -> Result<Report> {
        match self.info.task {
            Task::Style => {
                let file = self.style_model()?;
                let evaluator = self.style_evaluator(&file)?;
                let groups = Exposure::new(&self.info, &self.dataset).groups()?;
                let figures = evaluator.run(&groups, self.settings.identify.prior)?;
                let report = self.write(Report::Style(figures))?;
                evaluator.clear()?;
                Ok(report)
            }
            Task::Moves => self.write(Report::Moves(self.measure_moves()?)),
            Task::Outcome => self.write(Report::Outcome(self.measure_outcomes()?)),
        }
    }

    /// Saves one part of a style model's vectors for a later [`run`](Self::run), and returns how many blocks of
    /// players it embedded.
    pub fn embed_part(&self, part: Partition) -> Result<usize> {
        match self.info.task {
            Task::Style => self.style_evaluator(&self.style_model()?)?.prepare(part),
            Task::Moves | Task::Outcome => misuse!("--part is only for a style model"),
        }
    }

    /// Blocks until every part of a style model's vectors is saved.
    pub fn wait_for_parts(&self) -> Result<()> {
        match self.info.task {
            // The evaluation that wrote it has removed the parts' work, and they may never run again.
            Task::Style if self.report_file("json").exists()? => Ok(()),
            Task::Style => self.style_evaluator(&self.style_model()?)?.wait_for_parts(),
            Task::Moves | Task::Outcome => misuse!("--wait is only for a style model"),
        }
    }

    fn write(&self, mut report: Report) -> Result<Report> {
        report.forget(&Forgotten::read(self.run.folder())?);
        let steps = MetricsLog::read(&self.run.metrics())?;
        self.report_file("json").write(report.to_json()?.as_bytes())?;
        self.report_file("html").write(report.to_html(&steps).as_bytes())?;
        Ok(report)
    }

    fn is_own_dataset(&self) -> bool {
        self.dataset.has_had(&self.info.fingerprint)
    }

    /// Calls `work` with the dataset that the run was trained on.
    fn with_own_dataset<T>(&self, work: impl FnOnce(&Dataset) -> Result<T>) -> Result<T> {
        if self.is_own_dataset() { work(&self.dataset) } else { work(&training_dataset(&self.info)?) }
    }

    /// Reads an asset, if the run was given it. `decode` gets its bytes, and its name for messages.
    fn asset<T>(&self, asset: Asset, decode: impl FnOnce(Vec<u8>, &str) -> Result<T>) -> Result<Option<T>> {
        let Some(checksum) = self.info.assets.get(asset.name()) else { return Ok(None) };
        let location = self.run.asset(asset);
        let bytes = location.read()?;
        ensure!(
            file::checksum(&bytes) == *checksum,
            "{location} is damaged: it is not the file that the run was given"
        );
        decode(bytes, &location.to_string()).map(Some)
    }

    fn style_evaluator<'a>(&'a self, file: &'a StyleModelFile) -> Result<StyleEvaluator<'a>> {
        StyleEvaluator::new(
            Measured::Model(file),
            &self.dataset,
            &self.settings.evaluate,
            &self.run.folder().join(WORK_FOLDER),
        )
    }

    fn style_model(&self) -> Result<StyleModelFile> {
        let file = StyleModelFile::read(&self.model_file, self.context)?;
        if self.checkpoint.is_none() {
            return Ok(file);
        }
        self.with_own_dataset(|dataset| self.fit_checkpoint(&file, dataset))
    }

    /// Fits to a checkpoint all that training fits at its end, on the same games.
    fn fit_checkpoint(&self, checkpoint: &StyleModelFile, dataset: &Dataset) -> Result<StyleModelFile> {
        let settings = self.run.settings()?;
        let model = &checkpoint.model;
        ensure!(
            *model.config() == settings.model.style_config(),
            "that checkpoint does not fit {}",
            self.run.folder()
        );

        let mut fit = PostTrainingFit::new(model, &settings);
        for plan in
            chessprint_coordinator::fitting_plans(dataset.games_per_player(), &self.info.held_out, &settings)
        {
            let shards = plan.shards.par_iter().map(|shard| chessprint_ingest::windows(dataset, shard));
            let shards =
                shards.collect::<Result<Vec<_>, _>>().map_err(|status| anyhow!("{}", status.message()))?;
            fit.add(&shards, plan.is_for_calibration)?;
        }
        let fitted = SavedModel {
            info: ModelInfo::new(Task::Style, &settings.model, model.step),
            arrays: fit.tensors()?,
        };
        StyleModelFile::decode(fitted.encode()?, "the finished checkpoint", self.context)
    }

    fn measure_moves(&self) -> Result<MovesReport> {
        let backend = self.context.backend;
        let read = |file: &Location| MoveModel::decode(&file.read()?, &file.to_string(), backend);
        let model = read(&self.model_file)?;
        let other_model = self.other_model_file.as_ref().map(read).transpose()?;
        let base = self.asset(Asset::Base, |bytes, name| MoveModel::decode(&bytes, name, backend))?;
        let style =
            self.asset(Asset::Style, |bytes, name| StyleModelFile::decode(bytes, name, self.context))?;
        let exposure = Exposure::new(&self.info, &self.dataset);
        let trained_on = exposure.seats_trained_on(&self.settings.train)?;
        let evaluator = MoveEvaluator {
            model: &model,
            base: base.as_ref(),
            other_model: other_model.as_ref(),
            style: style.as_ref().map(|file| &file.model),
            excluded_games: trained_on.as_ref(),
            dataset: &self.dataset,
            train: &self.settings.train,
            evaluate: &self.settings.evaluate,
            repertoire: &self.settings.repertoire,
        };
        let mut report = evaluator.run(&exposure.groups()?)?;
        if let (Some(player), Some(base)) = (MimickedPlayer::read(&self.run)?, &base)
            && self.is_own_dataset()
            && !player.is_forgotten(&Forgotten::read(self.run.folder())?)
        {
            report.portrait = Some(portrait(&player, &self.dataset, base)?.into());
        }
        Ok(report)
    }

    fn measure_outcomes(&self) -> Result<OutcomeReport> {
        let file = &self.model_file;
        let mut model = OutcomeModel::decode(&file.read()?, &file.to_string(), self.context.backend)?;
        // A checkpoint has no vocabulary of its own.
        if let Some(vocabulary) = self.asset(Asset::Vocabulary, |bytes, _| Vocabulary::decode(&bytes))? {
            model.vocabulary = vocabulary;
        }
        self.with_own_dataset(|training_dataset| {
            let Settings { train, evaluate, .. } = &self.settings;
            if self.checkpoint.is_some() {
                calibrate(&mut model, training_dataset, train)?;
            }
            OutcomeEvaluator { model: &model, training_dataset, dataset: &self.dataset, train, evaluate }
                .run()
        })
    }
}
