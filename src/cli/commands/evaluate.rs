use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chessprint_analysis::report::style::StyleReport;
use chessprint_store::{Partition, Run};
use chessprint_telemetry::counted;
use serde_json::json;

use crate::{
    EvaluateRequest, EvaluateVectorsRequest, Options,
    cli::{
        flags::{Common, DeviceFlags, EvaluationFlags, PriorFlags},
        output::Output,
        report,
    },
    jobs::evaluate::{EvaluationJob, measure_vectors},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `train` wrote
    #[arg(required_unless_present = "vectors")]
    run: Option<PathBuf>,
    /// In place of a run, anyone's vector for each seat of --data, in the form that `embed` writes
    #[arg(long, value_name = "FILE", requires_all = ["data", "out"], conflicts_with_all = ["run", "checkpoint", "against", "part", "wait"])]
    vectors: Option<PathBuf>,
    /// With --vectors: the folder for the report
    #[arg(long, value_name = "DIR", requires = "vectors", conflicts_with = "run")]
    out: Option<PathBuf>,
    /// Another dataset to measure on, or the run's own if it has moved
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
    /// Measure a checkpoint in place of the finished model: its step, `latest`, or its file in the run
    #[arg(long, value_name = "STEP")]
    checkpoint: Option<PathBuf>,
    /// For moves: another run to compare with on the same positions, such as a `mimic` of somebody else
    #[arg(long, value_name = "RUN")]
    against: Option<PathBuf>,
    /// Only embed share I of N of the games, counting from 0; the same command without --part then finishes
    #[arg(long, value_name = "I/N")]
    part: Option<Partition>,
    /// Wait until other processes have done every --part, and then finish
    #[arg(long, conflicts_with = "part")]
    wait: bool,
    #[command(flatten)]
    extent: EvaluationFlags,
    #[command(flatten)]
    prior: PriorFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self.extent, &self.prior, &self.device])?;
        if let (Some(vectors), Some(data), Some(out)) = (&self.vectors, &self.data, &self.out) {
            let (figures, evaluated) =
                measure_vectors(&EvaluateVectorsRequest::new(vectors, data, out), &options)?;
            report::print(&figures, common.output())?;
            let report = format!("The report is {}", evaluated.report_html);
            return common.output().say_all([StyleReport::HELD_OUT_CAVEAT.into(), report]);
        }
        let run = self.run.unwrap_or_default();
        let checkpoint = match &self.checkpoint {
            Some(choice) => Some(checkpoint_step(&Run::open(&run)?, choice)?),
            None => None,
        };
        let request = EvaluateRequest { run, data: self.data, checkpoint, against: self.against };
        if self.wait {
            EvaluationJob::open(&request, &options)?.wait_for_parts()?;
        }
        let Some(part) = self.part else { return evaluate(&request, &options, common.output()) };

        let blocks = EvaluationJob::open(&request, &options)?.embed_part(part)?;
        common.output().result(&json!({"blocks_embedded": blocks}), || {
            [format!("This part is done: it embedded {} of players", counted(blocks, "block"))]
        })
    }
}

/// Evaluates, and prints the figures.
pub fn evaluate(request: &EvaluateRequest, options: &Options, output: Output) -> Result<()> {
    let job = EvaluationJob::open(request, options)?;
    report::print(&job.run()?, output)?;
    output.say(&format!("The report is {}", job.report_file("html")))
}

/// The step that `--checkpoint` names.
fn checkpoint_step(run: &Run, choice: &Path) -> Result<u64> {
    let checkpoints = run.checkpoints();
    let steps = checkpoints.steps()?;
    let text = choice.to_string_lossy();
    if text == "latest" && !steps.is_empty() {
        return checkpoints.newest_valid();
    }
    if let Ok(step) = text.parse() {
        return Ok(step);
    }
    // Only this run's own files count: another's may have been trained on the players whom this one holds out.
    let chosen_file = choice.canonicalize().ok();
    for &step in &steps {
        let file = checkpoints.at(step).path().and_then(|path| path.canonicalize().ok());
        if file.is_some() && file == chosen_file {
            return Ok(step);
        }
    }
    bail!("{} has no checkpoint {text}: it has those of the steps {steps:?}", run.folder())
}
