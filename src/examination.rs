//! Measuring a run of any task, and writing its report.

use anyhow::Result;
use chessprint_analysis::{
    ModelFile,
    evaluation::Evaluator,
    exposure::{games_trained_on, groups, own_dataset},
    findings::Findings,
    moves, outcome, report,
};
use chessprint_dataset::Dataset;
use chessprint_models::{
    moves::MoveModel,
    outcome::{OutcomeModel, Vocabulary},
};
use chessprint_nn::Backend;
use chessprint_store::{Asset, MetricsLog, Place, Run, RunInfo, Settings, StepRecord, file};
use serde::Serialize;

use crate::{output::Output, tables};

/// The folder in a run that holds an unfinished evaluation's vectors.
pub const WORKPLACE: &str = "evaluation";

/// A run that is measured on a dataset. Each method prints the figures, and writes the report.
pub struct Examination<'a> {
    pub run: &'a Run,
    pub info: RunInfo,
    pub dataset: &'a Dataset,
    /// With the run's own split.
    pub settings: Settings,
    /// The step that is measured in place of the finished model.
    pub checkpoint: Option<u64>,
    pub output: Output,
}

impl<'a> Examination<'a> {
    pub fn new(run: &'a Run, dataset: &'a Dataset, settings: &Settings, output: Output) -> Result<Self> {
        let settings = Settings { train: run.settings()?.train, ..settings.clone() };
        Ok(Self { run, info: run.info()?, dataset, settings, checkpoint: None, output })
    }

    /// Where the figures or the page go.
    pub fn report(&self, extension: &str) -> Place {
        let step = self.checkpoint.map(|step| format!("-step-{step}")).unwrap_or_default();
        let other =
            Some(self.dataset.fingerprint()).filter(|&fingerprint| fingerprint != self.info.fingerprint);
        let on = other.map(|other| format!("-on-{}", other.replace(|c: char| !c.is_ascii_hexdigit(), "")));
        self.run.folder().join(&format!("{}{step}{}.{extension}", Run::REPORT, on.unwrap_or_default()))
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
        let barred = &games_trained_on(&self.info, self.dataset, &self.settings.train)?;
        let evaluator = moves::Evaluator {
            model: &model,
            base,
            style,
            barred,
            dataset: self.dataset,
            settings: &self.settings,
        };
        self.publish(
            &evaluator.run(&groups(&self.info, self.dataset)?)?,
            report::findings,
            tables::print_findings,
        )
    }

    pub fn outcome(&self, model: &Place, backend: Backend) -> Result<Findings> {
        let mut model = OutcomeModel::decode(&model.read()?, &model.to_string(), backend)?;
        if self.info.assets.contains_key(Asset::Vocabulary.name()) {
            model.vocabulary = Vocabulary::decode(&self.run.asset(Asset::Vocabulary).read()?)?;
        }
        let other = (self.dataset.fingerprint() != self.info.fingerprint)
            .then(|| own_dataset(&self.info, Dataset::open))
            .transpose()?;
        let own = other.as_ref().unwrap_or(self.dataset);
        let findings =
            outcome::Evaluator { model: &model, own, dataset: self.dataset, settings: &self.settings }
                .run()?;
        self.publish(&findings, report::findings, tables::print_findings).map(|()| findings)
    }

    fn publish<T: Serialize>(
        &self,
        found: &T,
        render: fn(&T, &[StepRecord]) -> String,
        print: impl FnOnce(&T, Output) -> Result<()>,
    ) -> Result<()> {
        let [figures, page] = ["json", "html"].map(|kind| self.report(kind));
        figures.write(file::to_json(found)?.as_bytes())?;
        page.write(render(found, &MetricsLog::read(&self.run.metrics())?).as_bytes())?;
        print(found, self.output)?;
        self.output.say(&format!("The report is {page}"))
    }
}
