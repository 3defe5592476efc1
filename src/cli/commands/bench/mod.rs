mod batch;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::Result;
use chessprint_config::{Device, Runtime, misuse};
use chessprint_games::Windows;
use chessprint_models::moves::{MoveInput, MoveModel};
use chessprint_nn::{Backend, gpu::KernelProfile};
use chessprint_store::{Location, TensorFile, file};
use chessprint_trainer::{Bench, PartTiming};
use serde_json::json;

use crate::{
    Task,
    cli::{
        flags::{Common, DeviceFlags, TaskArgument, TrainingFlags},
        output::Output,
        table::aligned,
    },
    jobs::train::training_settings,
};

/// Positions that are predicted one at a time.
const SINGLES: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// Make the batch of the first games here [default: simulated games]
    #[arg(value_name = "SOURCE")]
    source: Option<OsString>,
    /// Whose network
    #[arg(long, default_value = "style")]
    task: TaskArgument,
    /// In place of training, time the predictions of a move model's file or an lc0 network
    #[arg(long, value_name = "FILE", conflicts_with = "task")]
    model: Option<PathBuf>,
    /// Report the fastest of this many runs of each part
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// In place of timing, write the weights, inputs, outputs, loss and gradients as safetensors
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// In place of timing, list each GPU kernel of a step with its launches, bytes, FLOPs and time. With
    /// --device emulated, count them on any machine
    #[arg(long, conflicts_with_all = ["model", "export"])]
    profile: bool,
    #[command(flatten)]
    training: TrainingFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let output = common.output();
        let task = if self.model.is_some() { Task::Moves } else { self.task.into() };
        let options = common.options(&[&self.training, &self.device])?;
        let settings = training_settings(task, &options)?;
        let backend = self.backend(&settings.runtime)?;
        let batch = batch::make(self.source.as_deref(), &settings)?;

        if let Some(path) = &self.model {
            let model =
                MoveModel::decode(&Location::parse(path)?.read()?, &path.display().to_string(), backend)?;
            return match &self.export {
                Some(out) => {
                    export(out, &TensorFile { info: (), arrays: model.parameters.save()? }.encode()?, output)
                }
                None => self.time_predictions(&model, &Windows::joined(&batch.shards), output),
            };
        }
        let bench = Bench { settings: &settings, batch: &batch, context: options.context_on(backend) };
        if self.profile {
            print_profile(&bench.profile(self.repeats.into())?, output)
        } else if let Some(out) = &self.export {
            export(out, &bench.export()?, output)
        } else {
            bench.time(self.repeats.into(), |timing| print_timing(&timing, output))
        }
    }

    fn backend(&self, runtime: &Runtime) -> Result<Backend> {
        if !self.profile {
            return Backend::open(runtime);
        }
        if runtime.plain {
            misuse!("--profile counts our own kernels, and --plain runs none");
        }
        if runtime.device == Device::Emulated {
            return Backend::counting(runtime.precision);
        }
        let backend = Backend::open(runtime)?;
        if backend.gpu().is_none() {
            misuse!("--profile needs a GPU: without one, --device emulated gives the counts");
        }
        Ok(backend)
    }

    /// From the plies to the probabilities of the legal moves: the whole batch at once, and one position at a time.
    fn time_predictions(&self, model: &MoveModel, windows: &Windows, output: Output) -> Result<()> {
        let all: Vec<_> =
            windows.iter().map(|plies| MoveInput { plies, ratings: [0; 2], vector: None }).collect();
        let singles = &all[..all.len().min(SINGLES)];
        for (part, positions, batch_size) in [("batch", &all[..], all.len()), ("single", singles, 1)] {
            let mut seconds = f64::INFINITY;
            for _ in 0..self.repeats {
                let began = Instant::now();
                for batch in positions.chunks(batch_size) {
                    model.predict(batch)?;
                }
                seconds = seconds.min(began.elapsed().as_secs_f64() / positions.len() as f64);
            }
            output.result(&json!({"part": part, "seconds": seconds}), || {
                [format!("{part:<6} {:>8.3} ms a position, {:.0} a second", 1e3 * seconds, seconds.recip())]
            })?;
        }
        Ok(())
    }
}

fn export(path: &Path, bytes: &[u8], output: Output) -> Result<()> {
    file::write(path, bytes)?;
    output.result(&json!({"export": path.to_string_lossy()}), || [format!("Wrote {}", path.display())])
}

fn print_timing(
    &PartTiming { part, seconds, gflops, recomputes }: &PartTiming,
    output: Output,
) -> Result<()> {
    let mut words = format!("{part:<6} {seconds:>9.3} s");
    if let Some(gflops) = gflops {
        words += &format!(" {gflops:>7.1} GFLOP/s");
    }
    if recomputes {
        words += ", recomputing";
    }
    output.result(
        &json!({"part": part, "seconds": seconds, "gflops": gflops, "recomputes": recomputes}),
        || [words],
    )
}

/// A line for each kernel, and for people also their total.
fn print_profile(kernels: &[KernelProfile], output: Output) -> Result<()> {
    for KernelProfile { kernel, launches, bytes, flops, seconds } in kernels {
        output.data(&json!({"kernel": kernel, "launches": launches, "bytes": bytes, "flops": flops, "seconds": seconds}))?;
    }
    let total = KernelProfile {
        kernel: "all",
        launches: kernels.iter().map(|kernel| kernel.launches).sum(),
        bytes: kernels.iter().map(|kernel| kernel.bytes).sum(),
        flops: kernels.iter().map(|kernel| kernel.flops).sum(),
        seconds: kernels.iter().map(|kernel| kernel.seconds).sum(),
    };
    let mut table = vec![["kernel", "launches", "GB", "GFLOP", "ms"].map(String::from)];
    for profile in kernels.iter().chain([&total]) {
        table.push([
            profile.kernel.into(),
            profile.launches.to_string(),
            format!("{:.3}", 1e-9 * profile.bytes as f64),
            format!("{:.1}", 1e-9 * profile.flops as f64),
            profile.seconds.map_or("-".into(), |seconds| format!("{:.3}", 1e3 * seconds)),
        ]);
    }
    output.say_all(aligned(table, 1))
}
