//! One step's batch, made straight from games with no dataset.

use std::ffi::OsStr;

use anyhow::Result;
use chessprint_config::{Settings, Sources, Task, misuse};
use chessprint_dataset::{
    ScanEvent, Source,
    pgn::{Games, Replayer},
    scan,
    simulate::Population,
};
use chessprint_games::{ClockDetail, Header, Outcome, Side, Span, Turn, Windows};
use chessprint_store::Seed;
use chessprint_trainer::Batch;

use crate::jobs::listing::ratings_only;

/// Simulated games with fewer moves than this, or than a window, are passed over, so that the windows are full.
const FULL_WINDOW: u32 = 32;

/// Of the first games of `source`, or else of simulated ones.
pub fn make(source: Option<&OsStr>, settings: &Settings) -> Result<Batch> {
    let count = settings.batch_size();
    let examples = match source {
        Some(source) => read_examples(source, count, settings)?,
        None => {
            let population = Population { players: 16, games_per_month: 4 * count + 64, seed: Seed(0) };
            let text = population.month("2022-01")?;
            let fewest_moves = settings.batch.window.min(FULL_WINDOW) as usize;
            examples(&mut Games::new(text.as_bytes()), settings, fewest_moves)?
        }
    };
    if examples.len() < count {
        misuse!(
            "the batch needs {count} examples, and these games give {}: lower its size in [batch]",
            examples.len()
        );
    }
    let shards = settings.batch.shards.min(count);
    let shard =
        |index: usize| Windows::joined(&examples[index * count / shards..(index + 1) * count / shards]);
    Ok(Batch::whole(1, settings.batch.players, (0..shards).map(shard).collect()))
}

fn read_examples(source: &OsStr, count: usize, settings: &Settings) -> Result<Vec<Windows>> {
    let reading = Sources { max_games: 2 * count as u64, ..settings.sources.clone() };
    let sources = Source::resolve(&[source], &reading)?;
    let mut all = Vec::new();
    let collect = |_, event: ScanEvent<Result<Vec<Windows>>>| {
        if let ScanEvent::Games { output, .. } = event {
            all.extend(output?);
        }
        Ok(())
    };
    scan("bench", &sources, &reading, |_, games| examples(games, settings, 0), collect)?;
    Ok(all)
}

/// The task's examples in each readable game. For style, a side needs `fewest_moves`.
fn examples(games: &mut Games<'_>, settings: &Settings, fewest_moves: usize) -> Result<Vec<Windows>> {
    let mut replayer = Replayer::default();
    let mut all = Vec::new();
    for record in games {
        let Ok(replayed) = record.replay(&mut replayer) else { continue };
        let game = &replayed.game;
        let white_half_points =
            replayed.outcome.and_then(Outcome::half_points).map_or(Header::NONE, u32::from);
        let header = Header { white_half_points, ..ratings_only(&record) };
        match settings.task {
            Task::Style => {
                let span = Span { length: settings.batch.window, ..Span::default() };
                for side in Side::BOTH.into_iter().filter(|&side| game.moves_by(side) >= fewest_moves) {
                    all.push_mut(Windows::default()).push(game, side, span)?;
                }
            }
            Task::Moves => {
                for end in (1..=game.moves.len()).step_by(Turn::HISTORY + 1) {
                    let plies = end.saturating_sub(Turn::HISTORY)..end;
                    all.push_mut(Windows::default()).push_plies(game, header, plies, ClockDetail::Fine)?;
                }
            }
            Task::Outcome => all.push(Windows::from_plies(game, header)?),
        }
    }
    Ok(all)
}
