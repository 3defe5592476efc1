//! What the fuzz targets share.

use std::{io::Write, sync::LazyLock};

use chessprint_config::{Settings, Sources};
use chessprint_dataset::{
    ScanEvent, Source,
    pgn::{Games, Replayer},
    scan,
};
use chessprint_games::{Game, Side, Span, Windows};

static SETTINGS: LazyLock<Sources> =
    LazyLock::new(|| Settings::from_toml("sources.allow_partial = true").expect("valid settings").sources);

/// Calls every accessor that the program uses on each game, and returns the results as a line for each.
pub fn describe(games: &mut Games<'_>) -> Vec<String> {
    let mut replayer = Replayer::default();
    let mut lines = Vec::new();
    for record in games {
        let tags = &record.tags;
        let players = Side::BOTH.map(|side| (tags.name(side), tags.rating(side), tags.is_bot(side)));
        let replayed = record.replay(&mut replayer);
        if let Ok(played) = &replayed {
            assert_legal(&played.game);
        }
        let summary = replayed.map(|played| (record.identity(&played.game), played.game, played.outcome));
        lines.push(format!("{players:?} {:?} {summary:?}", tags.moment()));
    }
    lines
}

/// Panics unless both sides' moves can be encoded, as those of any game that was accepted must be.
fn assert_legal(game: &Game<'_>) {
    for side in Side::BOTH {
        Windows::default().push(game, side, Span::default()).expect("a game that was read is legal");
    }
}

/// [`describe`] for a source file that holds these bytes. `None` if the file is refused.
pub fn describe_file(bytes: &[u8]) -> Option<Vec<String>> {
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    file.write_all(bytes).expect("a temporary file");
    let mut lines = Vec::new();
    let collect = |_, event| {
        if let ScanEvent::Games { output, .. } = event {
            lines.extend(output);
        }
        Ok(())
    };
    let sources = Source::resolve(&[file.path()], &SETTINGS).ok()?;
    scan("fuzz", &sources, &SETTINGS, |_, games| describe(games), collect).ok()?;
    Some(lines)
}
