//! What the fuzz targets share.

use std::{io::Write, sync::LazyLock};

use chessprint_config::{Settings, Sources};
use chessprint_dataset::{
    ScanEvent, Source,
    pgn::{Games, Replayer},
    scan,
};
use chessprint_games::{Side, Span, Windows};

static SETTINGS: LazyLock<Sources> =
    LazyLock::new(|| Settings::from_toml("sources.allow_partial = true").expect("valid settings").sources);

/// Asks each game everything that the program ever does, and returns the answers.
pub fn describe(games: &mut Games<'_>) -> Vec<String> {
    let mut replayer = Replayer::default();
    let described = games.map(|record| {
        let tags = &record.tags;
        let seats = Side::BOTH.map(|side| (tags.name(side), tags.rating(side), tags.is_bot(side)));
        let played = record.replay(&mut replayer).map(|played| {
            for side in Side::BOTH {
                Windows::default()
                    .push(&played.game, side, Span::default())
                    .expect("a game that was read is legal");
            }
            (record.identity(&played.game), played.game, played.outcome)
        });
        format!("{seats:?} {:?} {played:?}", tags.moment())
    });
    described.collect()
}

/// The same for a file of these bytes, unless it is refused.
pub fn describe_file(bytes: &[u8]) -> Option<Vec<String>> {
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    file.write_all(bytes).expect("a temporary file");
    let mut all = Vec::new();
    let collect = |_, scanned| {
        if let ScanEvent::Games { output, .. } = scanned {
            all.extend(output);
        }
        Ok(())
    };
    let sources = Source::resolve(&[file.path()], &SETTINGS).ok()?;
    scan("fuzz", &sources, &SETTINGS, |_, games| describe(games), collect).ok()?;
    Some(all)
}
