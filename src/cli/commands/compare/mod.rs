mod seeds;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use chessprint_analysis::report::{ComparedFigures, LabelledCell};
use chessprint_config::{Settings, Task};
use chessprint_store::{MetricsLog, Run};
use serde::Serialize;
use serde_json::Value;

use self::seeds::OverSeeds;
use crate::cli::{flags::Common, table::aligned};

/// How much of a dataset's fingerprint people are shown.
const FINGERPRINT_DIGITS: usize = 8;
const LAST_LOSS: &str = "last loss";

#[derive(clap::Args)]
pub struct Arguments {
    /// Folders that `train` wrote
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
}

/// One run: a line of JSON, or a column of the table.
#[derive(Serialize)]
struct ComparedRun {
    run: String,
    /// Those in which any two of the runs differ.
    settings: BTreeMap<String, Value>,
    /// The dataset's fingerprint.
    data: String,
    steps: usize,
    seconds: f32,
    /// Of the last step.
    loss: Option<f32>,
    /// Empty until the run is evaluated.
    #[serde(flatten)]
    figures: ComparedFigures,
    /// `None` unless another run differs from it only in the seed.
    over_seeds: Option<OverSeeds>,
    /// The checksum of the weights that it started from.
    #[serde(skip)]
    init: Option<String>,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        common.settings(&[])?;
        let runs = self.runs.iter().map(|path| Run::open(path)).collect::<Result<Vec<_>>>()?;
        let all_settings = runs.iter().map(Run::settings).collect::<Result<Vec<_>>>()?;
        let keys = differing_keys(&all_settings)?;
        let mut compared = Vec::new();
        for (run, settings) in runs.iter().zip(&all_settings) {
            compared.push(ComparedRun::read(run, settings, &keys)?);
        }

        for index in 0..compared.len() {
            compared[index].over_seeds = OverSeeds::of(&compared[index], &compared);
        }

        let output = common.output();
        for run in &compared {
            output.data(run)?;
        }
        output.say_all(side_by_side(&compared))
    }
}

/// The dotted keys of the settings in which any run differs from the first.
fn differing_keys(all_settings: &[Settings]) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for settings in all_settings {
        keys.extend(settings.differences(&all_settings[0])?.into_iter().map(|difference| difference.key));
    }
    Ok(keys)
}

impl ComparedRun {
    fn read(run: &Run, settings: &Settings, keys: &[String]) -> Result<Self> {
        let steps = MetricsLog::read(&run.metrics())?;
        let last_step = steps.last().map_or(0, |record| record.step);
        let figures = read_figures(run, settings.task, last_step)?;
        let info = run.info()?;
        Ok(Self {
            run: run.folder().to_string(),
            settings: values_of(settings, keys)?,
            data: info.fingerprint,
            steps: last_step as usize,
            seconds: steps.iter().map(|record| record.seconds).sum(),
            loss: steps.last().map(|record| record.loss),
            figures,
            over_seeds: None,
            init: info.init,
        })
    }

    /// From the top of its column down.
    fn cells(&self) -> Vec<LabelledCell> {
        let mut cells = vec![LabelledCell::new("", &self.run)];
        for (key, value) in &self.settings {
            // JSON has no infinity, and gives null for it.
            let text = if value.is_null() { "unbounded".into() } else { value.to_string() };
            cells.push(LabelledCell::new(key, text));
        }
        cells.extend([
            LabelledCell::new("dataset", self.data.chars().take(FINGERPRINT_DIGITS).collect::<String>()),
            LabelledCell::new("steps taken", self.steps.to_string()),
            LabelledCell::new("seconds", format!("{:.0}", self.seconds)),
            LabelledCell::new(LAST_LOSS, self.loss.map(|loss| format!("{loss:.3}")).unwrap_or_default()),
        ]);
        cells.extend(self.figures.cells());
        cells
    }
}

/// Warns if the run has no report, or one of another step than its last.
fn read_figures(run: &Run, task: Task, steps_taken: u64) -> Result<ComparedFigures> {
    let mut report = run.folder().join(&format!("{}.json", Run::REPORT));
    if !report.exists()? {
        report = run.folder().join(&format!("{}.json", Run::QUICK_REPORT));
    }
    if !report.exists()? {
        tracing::warn!("{} has no figures until `chessprint evaluate` is run on it", run.folder());
        return Ok(ComparedFigures::default());
    }
    let figures = ComparedFigures::read(task, &report)?;
    if figures.step != steps_taken {
        tracing::warn!(
            "the figures of {} are those of step {}: evaluate it again",
            run.folder(),
            figures.step
        );
    }
    Ok(figures)
}

fn values_of(settings: &Settings, dotted_keys: &[String]) -> Result<BTreeMap<String, Value>> {
    let tree = serde_json::to_value(settings)?;
    let mut values = BTreeMap::new();
    for key in dotted_keys {
        let value = key.split('.').fold(&tree, |section, name| &section[name]);
        values.insert(key.clone(), value.clone());
    }
    Ok(values)
}

/// One line of the table.
struct Line {
    label: String,
    /// One for each column.
    cells: Vec<String>,
}

/// A line for each label that any run has. After the last of some runs that differ only in their seed comes their mean.
fn side_by_side(runs: &[ComparedRun]) -> Vec<String> {
    let mut columns = Vec::new();
    for run in runs {
        columns.push(run.cells());
        if let Some(over_seeds) = run.over_seeds.as_ref().filter(|over| over.runs.last() == Some(&run.run)) {
            columns.push(over_seeds.cells());
        }
    }
    let column_count = columns.len();
    let mut lines = Vec::<Line>::new();
    for (column, cells) in columns.into_iter().enumerate() {
        for LabelledCell { label, text } in cells {
            let index = lines.iter().position(|line| line.label == label).unwrap_or(lines.len());
            if index == lines.len() {
                lines.push(Line { label, cells: vec!["-".into(); column_count] });
            }
            lines[index].cells[column] = text;
        }
    }
    aligned(lines.into_iter().map(|line| [line.label].into_iter().chain(line.cells)), 1)
}
