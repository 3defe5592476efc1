//! Lines for each game of some sources, in the order of the input.

use anyhow::Result;
use chessprint_dataset::{
    Scanned, Source,
    pgn::{Games, Played, Record, Replayer, Skip, SkipTally},
    scan,
};
use chessprint_games::{Header, Side};
use chessprint_store::Settings;
use serde_json::json;

use crate::output::Output;

/// Prints what `describe` makes of each game on every core, with the game's number put at the start of each line.
/// That is known only once the games before it are counted. A skipped game has a line that says why.
pub fn each_game<T: Send>(
    title: &'static str,
    sources: &[Source],
    settings: &Settings,
    output: Output,
    describe: impl Fn(&Record<'_>, &Played<'_>) -> Result<(String, T)> + Sync,
    mut keep: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let map = |_, games: &mut Games<'_>| {
        let mut replayer = Replayer::default();
        games
            .map(|record| record.replay(&mut replayer).map(|played| describe(&record, &played)))
            .collect::<Vec<_>>()
    };
    let (mut number, mut skipped) = (0_u64, SkipTally::default());
    scan(title, sources, &settings.sources, map, |source, scanned| {
        let Scanned::Games { first, output: games } = scanned else { return Ok(()) };
        let mut text = String::new();
        for (game, described) in (first..).zip(games) {
            let lines = match described {
                Ok(described) => described.and_then(|(lines, kept)| keep(kept).map(|()| lines)),
                Err(skip) => {
                    skipped.note(sources[source].name(), game, &skip);
                    let Skip { reason, detail } = skip;
                    output.format(&json!({"skipped": reason, "detail": detail}), || {
                        [format!("skipped, {}: {detail}", reason.as_str())]
                    })
                }
            };
            for line in lines?.split_inclusive('\n') {
                text += &match line.strip_prefix('{').filter(|_| output == Output::Json) {
                    Some(fields) => format!("{{\"game\":{number},{fields}"),
                    None => format!("{number:>6}  {line}"),
                };
            }
            number += 1;
        }
        output.write(&text)
    })?;
    skipped.warn();
    Ok(())
}

/// A game's ratings, and nothing of how it ended.
pub fn header(record: &Record<'_>) -> Header {
    Header { ratings: Side::BOTH.map(|side| record.tags.rating(side).unwrap_or(0)), ..Header::UNKNOWN }
}
