use std::path::PathBuf;

use anyhow::{Result, bail};
use chessprint_analysis::findings::{
    Table,
    Unit::{Percent, Plain},
};
use chessprint_dataset::Dataset;
use chessprint_nn::device;
use chessprint_store::{
    file,
    folder::{self, Kind},
};
use serde_json::json;

use super::train;
use crate::{
    EvaluateRequest, Task, TrainRequest,
    cli::{
        flags::{Common, DeviceFlags, TrainingFlags, WorkerFlags, refused},
        report::print_table,
    },
    jobs::{
        evaluate::{EvaluationJob, Report},
        train::Recipe,
    },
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
    training: TrainingFlags,
    #[command(flatten)]
    workers: WorkerFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options =
            common.options(&[&self.training, &self.workers, &self.device])?.set("task", Task::Outcome.name());
        // What can be refused is refused before any cell is trained.
        let runtime = options.settings()?.runtime;
        device::assign(runtime.device, runtime.workers)?;
        let test = self.test.as_ref().unwrap_or(&self.data);
        Dataset::open_players(test)?;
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
                let name = format!("{preset}-{plies}-{board}");
                tracing::info!("cell {} of {}: {name}", table.rows.len() + 1, 2 * PAPER.len());
                let options = options
                    .clone()
                    .set("preset", preset)
                    .set("model.outcome.network", preset)
                    .set("model.outcome.plies", plies)
                    .set("model.outcome.board", board);
                let out = self.out.join(name);
                let seconds = train::train(&Recipe::new(
                    &TrainRequest::new(Task::Outcome, &self.data, &out),
                    &options,
                )?)?
                .seconds;
                let request = EvaluateRequest { data: Some(test.clone()), ..EvaluateRequest::new(&out) };
                let Report::Outcome(findings) = EvaluationJob::open(&request, &options)?.run()? else {
                    bail!("{} is not a run of `train outcome`", out.display());
                };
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
