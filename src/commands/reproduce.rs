use std::path::{Path, PathBuf};

use anyhow::Result;
use chessprint_analysis::findings::{
    Findings, Table,
    Unit::{Percent, Plain},
};
use chessprint_dataset::Dataset;
use chessprint_nn::Backend;
use chessprint_store::{
    MetricsLog, Run, Settings, file,
    folder::{self, Kind},
};
use serde_json::json;

use super::train;
use crate::{
    examination::Examination,
    options::{Common, Computing, Task, Team, Training, adopt, refused},
    output::Output,
    recipe::Recipe,
    services::network,
    tables::print_table,
};

const BOARDS: [&str; 2] = ["bitmap", "algebraic"];
/// Table 1 of Dreżewski and Wątor (2021): the accuracy with each kind of board.
const PAPER: [(&str, usize, [f64; 2]); 6] = [
    ("content", 20, [0.3839, 0.3938]),
    ("content", 50, [0.4968, 0.4795]),
    ("content", 80, [0.5962, 0.5773]),
    ("fusion", 20, [0.3457, 0.5196]),
    ("fusion", 50, [0.5114, 0.5114]),
    ("fusion", 80, [0.689, 0.6703]),
];

#[derive(clap::Args)]
#[command(mut_arg("preset", |flag| refused(flag, "each cell has its own")))]
pub struct Arguments {
    /// A folder that `ingest` wrote
    #[arg(long, value_name = "DATA")]
    data: PathBuf,
    /// Another to measure on [default: the games that --holdout keeps out]
    #[arg(long, value_name = "DATA")]
    test: Option<PathBuf>,
    /// A folder for the twelve runs; those that are already there are resumed
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    team: Team,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let given = Task::Outcome.over(common.layers(&[&self.training, &self.team, &self.computing])?);
        let (backend, network) = (Backend::open(&adopt(&given)?.runtime)?, network()?);
        let test = Dataset::open(self.test.as_ref().unwrap_or(&self.data))?;
        let _claim = folder::claim(&self.out, Kind::Table)?;
        let mut table = Table::new(
            "table_1",
            "Accuracy beside the paper's table 1",
            "",
            &[
                ("model", "Model", Plain),
                ("plies", "Plies", Plain),
                ("board", "Board", Plain),
                ("steps", "Steps", Plain),
                ("seconds", "Seconds", Plain),
                ("paper", "The paper", Percent),
                ("accuracy", "By its protocol", Percent),
                ("running_accuracy", "Still running", Percent),
            ],
        );
        for (preset, plies, published) in PAPER {
            for (board, published) in BOARDS.into_iter().zip(published) {
                let (mut layers, name) = (given.clone(), format!("{preset}-{plies}-{board}"));
                for (key, value) in [
                    ("preset", preset),
                    ("model.outcome.network", preset),
                    ("model.outcome.plies", &plies.to_string()),
                    ("model.outcome.board", board),
                ] {
                    layers.set(key, value, "the table");
                }
                tracing::info!("cell {} of {}: {name}", table.rows.len() + 1, 2 * PAPER.len());
                let (recipe, out) = (Recipe::new(layers.resolve()?, None, None)?, self.out.join(name));
                train::train(&network, &self.data, &out, &recipe, Output::Silent)?;
                let (findings, seconds) = measure(&out, &test, &recipe.settings, backend)?;
                let figure = |protocol| {
                    let rows = findings.tables.iter().flat_map(|table| &table.rows);
                    rows.filter(|row| row["protocol"] == protocol).find_map(|row| row["accuracy"].as_f64())
                };
                table.push(json!([
                    preset,
                    plies,
                    board,
                    findings.step,
                    seconds.round() as u64,
                    published,
                    figure("paper"),
                    figure("running")
                ]));
            }
        }
        file::write_json(&self.out.join("table.json"), &table)?;
        print_table(&table, common.output())
    }
}

/// What is found of a cell, and the seconds that it trained for.
fn measure(out: &Path, test: &Dataset, settings: &Settings, backend: Backend) -> Result<(Findings, f32)> {
    let run = Run::open(out)?;
    let findings =
        Examination::new(&run, test, settings, Output::Silent)?.outcome(&run.finished_model()?, backend)?;
    Ok((findings, MetricsLog::read(&run.metrics())?.iter().map(|step| step.seconds).sum()))
}
