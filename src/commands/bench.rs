use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_dataset::{
    Scanned, Source,
    pgn::{Games, Replayer},
    scan,
    simulate::Population,
};
use chessprint_games::{Side, Span, Windows};
use chessprint_models::Backend;
use chessprint_store::{Seed, Settings, file, misuse, settings};
use chessprint_trainer::{Batch, Bench, Timing};
use serde_json::json;

use crate::options::{Common, Computing, Task, Training, adopt};

#[derive(clap::Args)]
pub struct Arguments {
    /// Make the batch of both sides of the first games here [default: simulated games that fill their windows]
    #[arg(value_name = "SOURCE")]
    source: Option<OsString>,
    /// Report the fastest of this many runs of each part
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// In place of timing, write the weights, inputs, embeddings, loss and gradients as safetensors
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let layers = Task::Style.over(common.layers(&[&self.training, &self.computing])?);
        let (settings, output) = (adopt(&layers)?, common.output());
        let (backend, batch) = (Backend::open(&settings.runtime)?, self.batch(&settings)?);
        let bench = Bench { settings: &settings, batch: &batch, backend };
        if let Some(path) = &self.export {
            file::write(path, &bench.export()?)?;
            return output.result(&json!({"export": path.to_string_lossy()}), || {
                [format!("Wrote {}", path.display())]
            });
        }
        bench.time(self.repeats.into(), |Timing { part, seconds, gflops, recomputes }| {
            let row = json!({"part": part, "seconds": seconds, "gflops": gflops, "recomputes": recomputes});
            output.result(&row, || {
                [format!(
                    "{part:<6} {seconds:>9.3} s {gflops:>7.1} GFLOP/s{}",
                    if recomputes { ", recomputing" } else { "" }
                )]
            })
        })
    }

    fn batch(&self, settings: &Settings) -> Result<Batch> {
        let settings::Batch { players, games, shards, window, .. } = settings.batch;
        let (count, shards) = (players * games, shards.min(players * games));
        let mut seats = Vec::new();
        if let Some(source) = &self.source {
            let head = settings::Sources { max_games: 2 * count as u64, ..settings.sources.clone() };
            scan(
                "bench",
                &Source::resolve(&[source], &head)?,
                &head,
                |_, games| windows(games, window, 0),
                |_, scanned| {
                    if let Scanned::Games { output, .. } = scanned {
                        seats.extend(output?);
                    }
                    Ok(())
                },
            )?;
        } else {
            let text =
                Population { players: 16, games_a_month: 4 * count + 64, seed: Seed(0) }.month("2022-01")?;
            seats = windows(&mut Games::new(text.as_bytes()), window, window.min(32) as usize)?;
        }
        if seats.len() < count {
            misuse!(
                "the batch needs {count} sides of games, and there are {}: lower batch.players or batch.games",
                seats.len()
            );
        }
        let shard =
            |index: usize| Windows::joined(&seats[index * count / shards..(index + 1) * count / shards]);
        Ok(Batch::whole(1, players, (0..shards).map(shard).collect()))
    }
}

/// The first window of each side of each readable game that has at least `least` moves.
fn windows(games: &mut Games<'_>, length: u32, least: usize) -> Result<Vec<Windows>> {
    let (mut replayer, mut seats) = (Replayer::default(), Vec::new());
    for record in games {
        let Ok(played) = record.replay(&mut replayer) else { continue };
        for side in Side::BOTH.into_iter().filter(|&side| played.game.moves_by(side) >= least) {
            seats.push_mut(Windows::default()).push(
                &played.game,
                side,
                Span { length, ..Span::default() },
            )?;
        }
    }
    Ok(seats)
}
