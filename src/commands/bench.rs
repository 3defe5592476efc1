use std::{ffi::OsString, path::PathBuf, time::Instant};

use anyhow::Result;
use chessprint_dataset::{
    Scanned, Source,
    pgn::{Games, Replayer},
    scan,
    simulate::Population,
};
use chessprint_games::{ClockDetail, Header, Outcome, Side, Span, Turn, Windows};
use chessprint_models::moves::{MoveModel, Sight};
use chessprint_nn::{Backend, gpu::KernelProfile};
use chessprint_store::{Place, Seed, Settings, TensorFile, file, misuse, settings};
use chessprint_trainer::{Batch, Bench, Timing};
use serde_json::json;

use crate::{
    listing::header,
    options::{Common, Computing, Task, Training, adopt},
    output::Output,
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
    task: Task,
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
    training: Training,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let task = if self.model.is_some() { Task::Moves } else { self.task };
        let (settings, output) =
            (adopt(&task.over(common.layers(&[&self.training, &self.computing])?))?, common.output());
        let backend = self.backend(&settings.runtime)?;
        let batch = self.batch(&settings)?;
        let read = |path: &PathBuf| {
            MoveModel::decode(&Place::parse(path)?.read()?, &path.display().to_string(), backend)
        };
        let (bench, model) = (
            Bench { settings: &settings, batch: &batch, backend },
            self.model.as_ref().map(read).transpose()?,
        );
        if self.profile {
            return print_profile(&bench.profile(self.repeats.into())?, output);
        }
        if let Some(path) = &self.export {
            let weights =
                |model: MoveModel| TensorFile { info: (), arrays: model.parameters.save()? }.encode();
            file::write(path, &model.map_or_else(|| bench.export(), weights)?)?;
            return output.result(&json!({"export": path.to_string_lossy()}), || {
                [format!("Wrote {}", path.display())]
            });
        }
        if let Some(model) = model {
            return self.time_predictions(&model, &Windows::joined(&batch.shards), output);
        }
        bench.time(self.repeats.into(), |Timing { part, seconds, gflops, recomputes }| {
            let row = json!({"part": part, "seconds": seconds, "gflops": gflops, "recomputes": recomputes});
            let rate = gflops.map(|gflops| format!(" {gflops:>7.1} GFLOP/s")).unwrap_or_default();
            output.result(&row, || {
                [format!("{part:<6} {seconds:>9.3} s{rate}{}", if recomputes { ", recomputing" } else { "" })]
            })
        })
    }

    fn backend(&self, runtime: &settings::Runtime) -> Result<Backend> {
        if !self.profile {
            return Backend::open(runtime);
        }
        if runtime.plain {
            misuse!("--profile counts our own kernels, and --plain runs none");
        }
        if runtime.device == settings::Device::Emulated {
            return Backend::counting(runtime.precision);
        }
        let backend = Backend::open(runtime)?;
        if backend.gpu().is_none() {
            misuse!("--profile needs a GPU: without one, --device emulated gives the counts");
        }
        Ok(backend)
    }

    /// From the plies to the chances of the legal moves: the whole batch at once, and one position at a time.
    fn time_predictions(&self, model: &MoveModel, windows: &Windows, output: Output) -> Result<()> {
        let sights: Vec<_> =
            windows.iter().map(|plies| Sight { plies, ratings: [0; 2], vector: None }).collect();
        for (part, sights, size) in
            [("batch", &sights[..], sights.len()), ("single", &sights[..sights.len().min(SINGLES)], 1)]
        {
            let mut seconds = f64::INFINITY;
            for _ in 0..self.repeats {
                let began = Instant::now();
                sights.chunks(size).try_for_each(|sights| model.predict(sights).map(drop))?;
                seconds = seconds.min(began.elapsed().as_secs_f64() / sights.len() as f64);
            }
            output.result(&json!({"part": part, "seconds": seconds}), || {
                [format!("{part:<6} {:>8.3} ms a position, {:.0} a second", 1e3 * seconds, seconds.recip())]
            })?;
        }
        Ok(())
    }

    fn batch(&self, settings: &Settings) -> Result<Batch> {
        let settings::Batch { players, games, examples, shards, window, .. } = settings.batch;
        let count = if settings.task == settings::Task::Style { players * games } else { examples };
        let (mut all, shards) = (Vec::new(), shards.min(count));
        if let Some(source) = &self.source {
            let head = settings::Sources { max_games: 2 * count as u64, ..settings.sources.clone() };
            scan(
                "bench",
                &Source::resolve(&[source], &head)?,
                &head,
                |_, games| windows(games, settings, 0),
                |_, scanned| {
                    if let Scanned::Games { output, .. } = scanned {
                        all.extend(output?);
                    }
                    Ok(())
                },
            )?;
        } else {
            let text =
                Population { players: 16, games_a_month: 4 * count + 64, seed: Seed(0) }.month("2022-01")?;
            all = windows(&mut Games::new(text.as_bytes()), settings, window.min(32) as usize)?;
        }
        if all.len() < count {
            misuse!(
                "the batch needs {count} examples, and these games give {}: lower its size in [batch]",
                all.len()
            );
        }
        let shard =
            |index: usize| Windows::joined(&all[index * count / shards..(index + 1) * count / shards]);
        Ok(Batch::whole(1, players, (0..shards).map(shard).collect()))
    }
}

/// A line for each kernel, and for people also their total.
fn print_profile(kernels: &[KernelProfile], output: Output) -> Result<()> {
    let line = |&KernelProfile { kernel, launches, bytes, flops, seconds }: &KernelProfile| {
        let time = seconds.map_or("-".into(), |seconds| format!("{:.3}", 1e3 * seconds));
        format!(
            "{kernel:<28} {launches:>8} {:>9.3} {:>9.1} {time:>9}",
            1e-9 * bytes as f64,
            1e-9 * flops as f64
        )
    };
    output.say(&format!("{:<28} {:>8} {:>9} {:>9} {:>9}", "kernel", "launches", "GB", "GFLOP", "ms"))?;
    for profile @ KernelProfile { kernel, launches, bytes, flops, seconds } in kernels {
        let row = json!({"kernel": kernel, "launches": launches, "bytes": bytes, "flops": flops, "seconds": seconds});
        output.result(&row, || [line(profile)])?;
    }
    output.say(&line(&KernelProfile {
        kernel: "all",
        launches: kernels.iter().map(|kernel| kernel.launches).sum(),
        bytes: kernels.iter().map(|kernel| kernel.bytes).sum(),
        flops: kernels.iter().map(|kernel| kernel.flops).sum(),
        seconds: kernels.iter().map(|kernel| kernel.seconds).sum(),
    }))
}

/// The task's examples in each readable game. For style, a side needs at least `least` moves.
fn windows(games: &mut Games<'_>, settings: &Settings, least: usize) -> Result<Vec<Windows>> {
    let (mut replayer, mut all) = (Replayer::default(), Vec::new());
    for record in games {
        let Ok(played) = record.replay(&mut replayer) else { continue };
        let white_half_points = played.outcome.and_then(Outcome::half_points).map_or(Header::NONE, u32::from);
        let (game, header) = (&played.game, Header { white_half_points, ..header(&record) });
        match settings.task {
            settings::Task::Style => {
                for side in Side::BOTH.into_iter().filter(|&side| game.moves_by(side) >= least) {
                    all.push_mut(Windows::default()).push(
                        game,
                        side,
                        Span { length: settings.batch.window, ..Span::default() },
                    )?;
                }
            }
            settings::Task::Moves => {
                for end in (1..=game.moves.len()).step_by(Turn::HISTORY + 1) {
                    let plies = end.saturating_sub(Turn::HISTORY)..end;
                    all.push_mut(Windows::default()).push_plies(game, header, plies, ClockDetail::Fine)?;
                }
            }
            settings::Task::Outcome => all.push(Windows::of_plies(game, header)?),
        }
    }
    Ok(all)
}
