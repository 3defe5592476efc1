//! A result for each game of some sources, in the order of the input.

use anyhow::Result;
use chessprint_config::Sources;
use chessprint_dataset::{
    ScanEvent, Source,
    pgn::{Games, RawGame, ReplayedGame, Replayer, SkipTally},
    scan,
};
use chessprint_games::{Header, Side};
use serde::Serialize;
use utoipa::ToSchema;

/// What became of one game of the sources.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GameResult<T> {
    /// Its number, from 0, counting through all the sources.
    pub game: u64,
    /// What was asked about it, unless it could not be read.
    pub result: std::result::Result<T, Skipped>,
}

/// Why a game could not be read.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Skipped {
    /// `illegal_move`, `variant`, `truncated`, `too_large` or `duplicate`.
    #[serde(rename = "skipped")]
    pub reason: &'static str,
    /// Where or what the fault is, such as `6. O-O`.
    pub detail: String,
}

impl<T> GameResult<T> {
    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> GameResult<U> {
        GameResult { game: self.game, result: self.result.map(change) }
    }
}

/// Runs `describe` on each game, on every core, and gives `consume` the results in order, many at a time.
pub fn each_game<T: Send>(
    stage: &'static str,
    sources: &[Source],
    reading: &Sources,
    describe: impl Fn(&RawGame<'_>, &ReplayedGame<'_>) -> Result<T> + Sync,
    mut consume: impl FnMut(Vec<GameResult<T>>) -> Result<()>,
) -> Result<()> {
    let describe_all = |_, games: &mut Games<'_>| {
        let mut replayer = Replayer::default();
        let mut described = Vec::new();
        for record in games {
            described.push(record.replay(&mut replayer).map(|replayed| describe(&record, &replayed)));
        }
        described
    };
    let mut next_game = 0;
    let mut skipped = SkipTally::default();
    scan(stage, sources, reading, describe_all, |source, event| {
        let ScanEvent::Games { first, output } = event else { return Ok(()) };
        let mut results = Vec::new();
        for (number_in_source, described) in (first..).zip(output) {
            let result = match described {
                Ok(described) => Ok(described?),
                Err(skip) => {
                    skipped.note(sources[source].name(), number_in_source, &skip);
                    Err(Skipped { reason: skip.reason.key(), detail: skip.detail })
                }
            };
            results.push(GameResult { game: next_game, result });
            next_game += 1;
        }
        consume(results)
    })?;
    skipped.warn();
    Ok(())
}

/// A game's ratings, and nothing of how it ended.
pub fn ratings_only(record: &RawGame<'_>) -> Header {
    Header { ratings: Side::BOTH.map(|side| record.tags.rating(side).unwrap_or(0)), ..Header::UNKNOWN }
}
