use std::borrow::Cow;

use anyhow::Result;
use chessprint_dataset::{
    Scanned,
    pgn::{Games, Record, Replayer, Skip, SkipTally},
    scan,
};
use chessprint_games::{Outcome, Side, Speed, TimeControl};
use serde::Serialize;
use serde_json::json;

use crate::{
    options::{Common, Sources},
    output::Output,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
}

/// A game's line without its number, which is known only once the games before it are counted.
#[derive(Serialize)]
struct Row<'a> {
    white: Option<Cow<'a, str>>,
    black: Option<Cow<'a, str>>,
    white_elo: Option<u16>,
    black_elo: Option<u16>,
    result: Option<&'static str>,
    date: Option<String>,
    speed: Option<Speed>,
    moves: Vec<String>,
    clocks: Option<Vec<Option<f64>>>,
    berserk: [bool; 2],
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let (settings, output) = (common.settings(&[&self.sources.reading])?, common.output());
        let sources = self.sources.resolve(&settings)?;
        let describe = |_, games: &mut Games<'_>| {
            let mut replayer = Replayer::default();
            games
                .map(|record| Row::new(&record, &mut replayer).map(|row| row.format(output)))
                .collect::<Vec<_>>()
        };
        let (mut number, mut skipped) = (0_u64, SkipTally::default());
        scan("games", &sources, &settings.sources, describe, |source, scanned| {
            let Scanned::Games { first, output: lines } = scanned else { return Ok(()) };
            let mut text = String::new();
            for (game, line) in (first..).zip(lines) {
                let line = line.unwrap_or_else(|skip| {
                    skipped.note(sources[source].name(), game, &skip);
                    let Skip { reason, detail } = skip;
                    output.format(&json!({"skipped": reason, "detail": detail}), || {
                        [format!("skipped, {}: {detail}", reason.as_str())]
                    })
                })?;
                text += &match line.strip_prefix('{').filter(|_| output.json) {
                    Some(fields) => format!("{{\"game\":{number},{fields}"),
                    None => format!("{number:>6}  {line}"),
                };
                number += 1;
            }
            output.write(&text)
        })?;
        skipped.warn();
        Ok(())
    }
}

impl<'a> Row<'a> {
    fn new(record: &Record<'a>, replayer: &mut Replayer) -> Result<Self, Skip> {
        let (played, tags) = (record.replay(replayer)?, &record.tags);
        let game = played.game;
        Ok(Self {
            white: tags.name(Side::White),
            black: tags.name(Side::Black),
            white_elo: tags.rating(Side::White),
            black_elo: tags.rating(Side::Black),
            result: played.outcome.map(Outcome::as_str),
            date: Some(tags.date()).filter(|date| date.is_complete()).map(|date| date.to_string()),
            speed: game.time_control.map(TimeControl::speed),
            moves: game.moves.iter().map(ToString::to_string).collect(),
            clocks: (!game.clocks.is_empty())
                .then(|| game.clocks.iter().map(|clock| clock.seconds()).collect()),
            berserk: game.berserk,
        })
    }

    fn format(&self, output: Output) -> Result<String> {
        output.format(self, || {
            let [white, black] = [&self.white, &self.black].map(|name| name.as_deref().unwrap_or("?"));
            let (date, result) = (self.date.as_deref().unwrap_or("?"), self.result.unwrap_or("?"));
            let clocks = if self.clocks.is_some() { " with clocks" } else { "" };
            [format!("{date:<10}  {result:<7}  {white} - {black}, {} plies{clocks}", self.moves.len())]
        })
    }
}
