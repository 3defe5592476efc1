use anyhow::Result;
use chessprint_dataset::{
    Source,
    pgn::{RawGame, ReplayedGame},
};
use chessprint_games::{Outcome, Side, Speed, TimeControl};
use serde::Serialize;

use crate::{
    cli::{
        flags::{Common, SourceFlags},
        output::GameLine,
    },
    jobs::listing::each_game,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: SourceFlags,
}

#[derive(Serialize)]
struct Row {
    white: Option<String>,
    black: Option<String>,
    white_elo: Option<u16>,
    black_elo: Option<u16>,
    result: Option<&'static str>,
    date: Option<String>,
    speed: Option<Speed>,
    moves: Vec<String>,
    clocks: Option<Vec<Option<f64>>>,
    /// White's and Black's.
    berserk: [bool; 2],
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let settings = common.settings(&[&self.input.reading])?;
        let sources = Source::resolve(&self.input.sources, &settings.sources)?;
        let describe =
            |record: &RawGame<'_>, replayed: &ReplayedGame<'_>| Ok(vec![Row::new(record, replayed)]);
        each_game("games", &sources, &settings.sources, describe, |games| common.output().games(&games))
    }
}

impl Row {
    fn new(record: &RawGame<'_>, replayed: &ReplayedGame<'_>) -> Self {
        let game = replayed.game;
        let tags = &record.tags;
        let date = tags.date();
        Self {
            white: tags.name(Side::White).map(String::from),
            black: tags.name(Side::Black).map(String::from),
            white_elo: tags.rating(Side::White),
            black_elo: tags.rating(Side::Black),
            result: replayed.outcome.map(Outcome::as_str),
            date: date.is_complete().then(|| date.to_string()),
            speed: game.time_control.map(TimeControl::speed),
            moves: game.moves.iter().map(ToString::to_string).collect(),
            clocks: (!game.clocks.is_empty())
                .then(|| game.clocks.iter().map(|clock| clock.seconds()).collect()),
            berserk: game.berserk,
        }
    }
}

impl GameLine for Row {
    fn words(&self) -> String {
        let [white, black, date] =
            [&self.white, &self.black, &self.date].map(|text| text.as_deref().unwrap_or("?"));
        let result = self.result.unwrap_or("?");
        let clocks = if self.clocks.is_some() { " with clocks" } else { "" };
        format!("{date:<10}  {result:<7}  {white} - {black}, {} plies{clocks}", self.moves.len())
    }
}
