use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chessprint_analysis::report::{
    Column, Report, Row, Table,
    Unit::{Percent, Plain},
    outcome::Protocol,
};
use chessprint_dataset::Dataset;
use chessprint_nn::device;
use chessprint_store::{
    file,
    folder::{self, Kind},
};
use serde::Serialize;

use super::train;
use crate::{
    EvaluateRequest, Options, Task, TrainRequest,
    cli::{
        flags::{Common, DeviceFlags, TrainingFlags, WorkerFlags, refused},
        report::print_table,
    },
    jobs::{evaluate::EvaluationJob, train::Recipe},
};

/// One cell of the paper's table.
#[derive(Clone, PartialEq)]
struct PaperCell {
    /// The name of the network, and of its preset.
    network: &'static str,
    plies: usize,
    board: &'static str,
    accuracy: f64,
}

/// Table 1 of Dreżewski and Wątor (2021).
const PAPER_CELLS: [PaperCell; 12] = [
    PaperCell { network: "content", plies: 20, board: "bitmap", accuracy: 0.3839 },
    PaperCell { network: "content", plies: 20, board: "algebraic", accuracy: 0.3938 },
    PaperCell { network: "content", plies: 50, board: "bitmap", accuracy: 0.4968 },
    PaperCell { network: "content", plies: 50, board: "algebraic", accuracy: 0.4795 },
    PaperCell { network: "content", plies: 80, board: "bitmap", accuracy: 0.5962 },
    PaperCell { network: "content", plies: 80, board: "algebraic", accuracy: 0.5773 },
    PaperCell { network: "fusion", plies: 20, board: "bitmap", accuracy: 0.3457 },
    PaperCell { network: "fusion", plies: 20, board: "algebraic", accuracy: 0.5196 },
    PaperCell { network: "fusion", plies: 50, board: "bitmap", accuracy: 0.5114 },
    PaperCell { network: "fusion", plies: 50, board: "algebraic", accuracy: 0.5114 },
    PaperCell { network: "fusion", plies: 80, board: "bitmap", accuracy: 0.689 },
    PaperCell { network: "fusion", plies: 80, board: "algebraic", accuracy: 0.6703 },
];

impl PaperCell {
    /// Of its run's folder.
    fn name(&self) -> String {
        format!("{}-{}-{}", self.network, self.plies, self.board)
    }

    fn named(name: &str) -> Result<Self> {
        match PAPER_CELLS.into_iter().find(|cell| cell.name() == name) {
            Some(cell) => Ok(cell),
            None => bail!("the cells are {}", PAPER_CELLS.map(|cell| cell.name()).join(", ")),
        }
    }
}

/// Our accuracy in one cell, beside the paper's.
#[derive(Serialize)]
struct ReproducedRow {
    model: &'static str,
    plies: usize,
    board: &'static str,
    steps: u64,
    seconds: u64,
    paper: f64,
    /// Over all games, as the paper counts.
    accuracy: Option<f64>,
    /// Over the games that are not over yet, if there are any.
    running_accuracy: Option<f64>,
}

impl Row for ReproducedRow {
    const COLUMNS: &'static [Column<Self>] = &[
        Column::new("model", "Model", Plain, |row| row.model.into()),
        Column::new("plies", "Plies", Plain, |row| row.plies.into()),
        Column::new("board", "Board", Plain, |row| row.board.into()),
        Column::new("steps", "Steps", Plain, |row| row.steps.into()),
        Column::new("seconds", "Seconds", Plain, |row| row.seconds.into()),
        Column::new("paper", "The paper", Percent, |row| row.paper.into()),
        Column::new("accuracy", "By its protocol", Percent, |row| row.accuracy.into()),
        Column::new("running_accuracy", "Still running", Percent, |row| row.running_accuracy.into()),
    ];
}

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
    /// Only this cell, such as fusion-80-bitmap. It may be repeated [default: all twelve]
    #[arg(long = "cell", value_name = "NAME", value_parser = PaperCell::named)]
    cells: Vec<PaperCell>,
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
        Dataset::open_players(self.test_data())?;
        let _claim = folder::claim(&self.out, Kind::Table)?;

        let mut cells = PAPER_CELLS.to_vec();
        if !self.cells.is_empty() {
            cells.retain(|cell| self.cells.contains(cell));
        }
        let mut rows = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            tracing::info!("cell {} of {}: {}", index + 1, cells.len(), cell.name());
            rows.push(self.train_and_evaluate(cell, &options)?);
        }
        let table = Table::new("table_1", &rows).with_title("Accuracy beside the paper's table 1");
        file::write_json(&self.out.join("table.json"), &table)?;
        print_table(&table, common.output())
    }

    fn test_data(&self) -> &Path {
        self.test.as_ref().unwrap_or(&self.data)
    }

    fn train_and_evaluate(&self, cell: &PaperCell, options: &Options) -> Result<ReproducedRow> {
        let options = options
            .clone()
            .set("preset", cell.network)
            .set("model.outcome.network", cell.network)
            .set("model.outcome.plies", cell.plies)
            .set("model.outcome.board", cell.board);
        let run = self.out.join(cell.name());
        let recipe = Recipe::new(&TrainRequest::new(Task::Outcome, &self.data, &run), &options)?;
        let trained = train::train(&recipe)?;

        let request = EvaluateRequest { data: Some(self.test_data().into()), ..EvaluateRequest::new(&run) };
        let report = match EvaluationJob::open(&request, &options)?.run()? {
            Report::Outcome(report) => report,
            Report::Style(_) | Report::Moves(_) => bail!("{} is not a run of `train outcome`", run.display()),
        };
        Ok(ReproducedRow {
            model: cell.network,
            plies: cell.plies,
            board: cell.board,
            steps: report.info.step,
            seconds: trained.seconds.round() as u64,
            paper: cell.accuracy,
            accuracy: report.accuracy_by(Protocol::Paper),
            running_accuracy: report.accuracy_by(Protocol::Running),
        })
    }
}
