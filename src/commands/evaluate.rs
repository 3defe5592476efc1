use std::path::PathBuf;

use anyhow::{Result, ensure};
use chessprint_analysis::{Evaluation, Figure, report};
use chessprint_dataset::Dataset;
use chessprint_models::{Backend, StyleModel};
use chessprint_store::{MetricsLog, Run, Settings};
use chessprint_telemetry::counted;

use crate::{
    options::{Common, Computing},
    output::Output,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `train` wrote
    run: PathBuf,
    /// Where the run's dataset is, if it has moved
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let run = Run::open(&self.run)?;
        let settings = common.settings_from(&run, "evaluate.", &[&self.computing])?;
        let dataset = Dataset::open(&self.data.unwrap_or(run.info()?.data))?;
        evaluate(&run, &load_model(&run, &settings)?.0, &dataset, &settings, common.output())
    }
}

/// A run's finished model, and the bytes of its file.
pub fn load_model(run: &Run, settings: &Settings) -> Result<(StyleModel, Vec<u8>)> {
    let (file, backend) = (run.finished_model()?, Backend::open(&settings.runtime)?);
    let bytes = file.read()?;
    Ok((StyleModel::decode(&bytes, &file.to_string(), backend)?, bytes))
}

/// Prints the figures and writes the report.
pub fn evaluate(
    run: &Run,
    model: &StyleModel,
    dataset: &Dataset,
    settings: &Settings,
    output: Output,
) -> Result<()> {
    let info = run.info()?;
    ensure!(
        info.fingerprint == dataset.fingerprint(),
        "{} is not the dataset that the run was trained on: point --data at that one",
        dataset.folder()
    );
    let evaluation = Evaluation::run(model, dataset, &info.held_out, &settings.evaluate)?;
    let candidates = dataset.counts().len();
    output.say(&format!(
        "Identification among {} (chance is {:.2}%):",
        counted(candidates, "player"),
        100.0 / candidates as f64
    ))?;
    output.say("  players      asked for   games a query      P@1      P@5")?;
    for figure in &evaluation.figures {
        let &Figure { group, players, query_games, p_at_1, p_at_5, .. } = figure;
        let (group, first, fifth) = (group.describe(), 100.0 * p_at_1, 100.0 * p_at_5);
        output.result(figure, || {
            [format!("  {group:<12} {players:>9} {query_games:>15} {first:>7.1}% {fifth:>7.1}%")]
        })?;
    }
    let page = report::render(&evaluation, &MetricsLog::read(&run.metrics())?, &dataset.sources().join(", "));
    run.report().write(page.as_bytes())?;
    output.say(&format!("The report is {}", run.report()))
}
