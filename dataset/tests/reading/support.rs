//! Reading games into a form that tests can compare.

use std::io::Write;

use anyhow::Result;
use chessprint_config::Settings;
use chessprint_dataset::{
    ScanEvent, Source,
    pgn::{Games, RawGame, Replayer, SkipReason},
    scan,
};
use chessprint_games::{Outcome, PackedMove, Side};

/// What the tests compare of a game.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedGame {
    pub white: Option<String>,
    pub moves: Vec<PackedMove>,
    pub centiseconds: Vec<Option<u32>>,
    pub outcome: Option<Outcome>,
}

/// A game, or the reason for skipping it.
pub type ParseResult = Result<ParsedGame, SkipReason>;

pub fn parse_all(games: &mut Games<'_>) -> Vec<ParseResult> {
    let mut replayer = Replayer::default();
    games.map(|record| parse(&record, &mut replayer)).collect()
}

fn parse(record: &RawGame<'_>, replayer: &mut Replayer) -> ParseResult {
    let replayed = record.replay(replayer).map_err(|skip| skip.reason)?;
    Ok(ParsedGame {
        white: record.tags.name(Side::White).map(String::from),
        moves: replayed.game.moves.into(),
        centiseconds: replayed.game.clocks.iter().map(|clock| clock.centiseconds()).collect(),
        outcome: replayed.outcome,
    })
}

/// Reads `bytes` as a file whose name does not give its format. `settings` is TOML for the section `sources`.
pub fn read_with(bytes: &[u8], settings: &str) -> Result<Vec<ParseResult>> {
    let settings = Settings::from_toml(&format!("[sources]\n{settings}"))?.sources;
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(bytes)?;
    let sources = Source::resolve(&[file.path()], &settings)?;
    let mut all = Vec::new();
    let collect = |_, event: ScanEvent<Vec<ParseResult>>| {
        match event {
            ScanEvent::Games { first, output } => {
                assert_eq!(first, all.len() as u64);
                all.extend(output);
            }
            ScanEvent::End { games } => assert_eq!(games, all.len() as u64),
        }
        Ok(())
    };
    scan("test", &sources, &settings, |_, games| parse_all(games), collect)?;
    Ok(all)
}

pub fn read(bytes: &[u8]) -> Vec<ParseResult> {
    read_with(bytes, "").unwrap()
}
