use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use chessprint_analysis::{
    evaluation::{Evaluation, Figure},
    findings::{Findings, percent},
};
use chessprint_config::{Condition, Settings, Task};
use chessprint_store::{MetricsLog, Run, file};
use chessprint_telemetry::counted;
use serde::Serialize;

use crate::cli::{flags::Common, report::with_interval, table::aligned};

#[derive(clap::Args)]
pub struct Arguments {
    /// Folders that `train` wrote
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Column {
    run: String,
    /// Those in which any two of the runs differ.
    settings: BTreeMap<String, serde_json::Value>,
    /// The fingerprint.
    data: String,
    steps: usize,
    seconds: f32,
    /// Of the last step.
    loss: Option<f32>,
    /// By size of query and by condition, for the group to quote. Empty until the run is evaluated.
    figures: Vec<Figure>,
    /// The same for moves and outcomes, by name.
    key_figures: BTreeMap<String, f64>,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        common.settings(&[])?;
        let runs = self.runs.iter().map(|path| Run::open(path)).collect::<Result<Vec<_>>>()?;
        let all = runs.iter().map(Run::settings).collect::<Result<Vec<_>>>()?;
        let mut keys = Vec::new();
        for settings in &all {
            keys.extend(settings.differences(&all[0])?.into_iter().map(|difference| difference.key));
        }
        let columns = runs.iter().zip(&all).map(|(run, settings)| Column::of(run, settings, &keys));
        let (columns, output) = (columns.collect::<Result<Vec<_>>>()?, common.output());
        for column in &columns {
            output.data(column)?;
        }
        output.say_all(table(&columns))
    }
}

impl Column {
    fn of(run: &Run, settings: &Settings, keys: &[String]) -> Result<Self> {
        let (steps, report) =
            (MetricsLog::read(&run.metrics())?, run.folder().join(&format!("{}.json", Run::REPORT)));
        let (mut figures, mut key_figures) = (Vec::new(), BTreeMap::new());
        let evaluated = if !report.exists()? {
            None
        } else if settings.task == Task::Style {
            let Evaluation { step, quoted, query_games, conditions, .. } = file::read_json(&report)?;
            let changed = conditions.into_iter().filter(|figure| figure.condition != Condition::Unchanged);
            figures.extend(query_games.into_iter().chain(changed).filter(|figure| figure.group == quoted));
            Some(step)
        } else {
            let findings: Findings = file::read_json(&report)?;
            key_figures.extend(findings.key_figures);
            Some(findings.step)
        };
        match evaluated {
            None => {
                tracing::warn!("{} has no figures until `chessprint evaluate` is run on it", run.folder())
            }
            Some(step) if step != steps.len() as u64 => {
                tracing::warn!("the figures of {} are those of step {step}: evaluate it again", run.folder())
            }
            Some(_) => {}
        }
        let values = serde_json::to_value(settings)?;
        let value =
            |key: &String| (key.clone(), key.split('.').fold(&values, |table, name| &table[name]).clone());
        Ok(Self {
            run: run.folder().to_string(),
            settings: keys.iter().map(value).collect(),
            data: run.info()?.fingerprint,
            steps: steps.len(),
            seconds: steps.iter().map(|record| record.seconds).sum(),
            loss: steps.last().map(|record| record.loss),
            figures,
            key_figures,
        })
    }

    /// Each with the name of its row.
    fn cells(&self) -> Vec<(String, String)> {
        // JSON has no infinity.
        let setting = |(key, value): (&String, &serde_json::Value)| {
            (key.clone(), if value.is_null() { "unbounded".into() } else { value.to_string() })
        };
        let facts = [
            ("dataset", self.data.chars().take(8).collect()),
            ("steps taken", self.steps.to_string()),
            ("seconds", format!("{:.0}", self.seconds)),
            ("last loss", self.loss.map(|loss| format!("{loss:.3}")).unwrap_or_default()),
        ];
        let figure = |figure: &Figure| {
            let mut name =
                format!("P@1 ({}), {}", figure.group.describe(), counted(figure.query_games, "game"));
            if figure.condition != Condition::Unchanged {
                name = format!("{name}, {}", figure.condition.describe());
            }
            (name, with_interval(figure))
        };
        let head = [(String::new(), self.run.clone())].into_iter().chain(self.settings.iter().map(setting));
        head.chain(facts.map(|(name, value)| (name.into(), value)))
            .chain(self.figures.first().map(|figure| ("candidates".into(), figure.candidates.to_string())))
            .chain(self.figures.iter().map(figure))
            .chain(self.key_figures.iter().map(|(name, &share)| (name.clone(), percent(share))))
            .collect()
    }
}

/// A line for each name that any column has.
fn table(columns: &[Column]) -> Vec<String> {
    let mut rows = Vec::<(String, Vec<String>)>::new();
    for (index, column) in columns.iter().enumerate() {
        for (name, value) in column.cells() {
            let at = rows.iter().position(|(known, _)| *known == name).unwrap_or(rows.len());
            rows.extend((at == rows.len()).then(|| (name, vec!["-".into(); columns.len()])));
            rows[at].1[index] = value;
        }
    }
    aligned(rows.into_iter().map(|(name, cells)| [vec![name], cells].concat()), 1)
}
