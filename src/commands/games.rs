use std::borrow::Cow;

use anyhow::Result;
use chessprint_dataset::pgn::{Played, Record};
use chessprint_games::{Outcome, Side, Speed, TimeControl};
use serde::Serialize;

use crate::{
    listing::each_game,
    options::{Common, Sources},
    output::Output,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
}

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
        let describe =
            |record: &Record<'_>, played: &Played<'_>| Ok((Row::new(record, played).format(output)?, ()));
        each_game("games", &sources, &settings, output, describe, Ok)
    }
}

impl<'a> Row<'a> {
    fn new(record: &Record<'a>, played: &Played<'_>) -> Self {
        let (game, tags) = (played.game, &record.tags);
        Self {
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
        }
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
