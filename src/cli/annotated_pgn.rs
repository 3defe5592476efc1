//! Games written back as PGN, with what was expected at each move as a comment.

use std::{io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use chessprint_config::{Sources, misuse};
use chessprint_dataset::pgn::{RawGame, ReplayedGame};
use chessprint_games::{Clock, Date, Outcome, Side, TimeControl};
use chessprint_store::file::AtomicFile;
use chessprint_telemetry::printable;

use super::output::chance;
use crate::{Games, MoveModel, MovePrediction, MoveQuestion};

/// Returns how many games were written. One that cannot be read is left out, with a warning.
pub fn write(
    model: &MoveModel,
    games: &Games,
    question: &MoveQuestion,
    reading: &Sources,
    path: &Path,
) -> Result<usize> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pgn")) {
        misuse!("--pgn takes the name of a file that ends in .pgn");
    }
    // It may be a source, whose own comments and variations are not written back.
    if path.symlink_metadata().is_ok() {
        misuse!("{} is already there: give --pgn a new file", path.display());
    }
    model.check(question)?;
    // The move that was played is looked for among them all.
    let every_move = MoveQuestion { top: usize::MAX, ..question.clone() };
    let annotate = |record: &RawGame<'_>, replayed: &ReplayedGame<'_>, plies: Vec<MovePrediction>| {
        annotated(record, replayed, &plies, question.top)
    };
    let mut file = AtomicFile::create(path)?;
    let mut written = 0;
    model.each_described(games, &every_move, reading, annotate, |games| {
        for text in games.into_iter().filter_map(|game| game.result.ok()) {
            file.write_all(text.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
            written += 1;
        }
        Ok(())
    })?;
    ensure!(written > 0, "no game could be read, so {} was not written", path.display());
    file.commit()?;
    Ok(written)
}

fn annotated(
    record: &RawGame<'_>,
    replayed: &ReplayedGame<'_>,
    plies: &[MovePrediction],
    top: usize,
) -> String {
    let result = replayed.outcome.map_or("*", Outcome::as_str);
    let mut text = String::new();
    for (name, value) in tags(record, replayed, result) {
        let value = printable(&value).replace('\\', "\\\\").replace('"', "\\\"");
        text += &format!("[{name} \"{value}\"]\n");
    }
    text.push('\n');
    for prediction in plies {
        let dots = if prediction.ply.is_multiple_of(2) { "." } else { "..." };
        let played = prediction.played_san.as_deref().unwrap_or_default();
        let clock = replayed
            .game
            .clocks
            .get(prediction.ply)
            .and_then(|&clock| clock_command(clock))
            .unwrap_or_default();
        text +=
            &format!("{}{dots} {played} {{ {clock}{} }}\n", prediction.ply / 2 + 1, comment(prediction, top));
    }
    text + result + "\n\n"
}

/// PGN's seven, and the ratings and the time control if they are known.
fn tags(record: &RawGame<'_>, replayed: &ReplayedGame<'_>, result: &str) -> Vec<(&'static str, String)> {
    let occasion = |wanted| {
        record.tags.occasion().find(|(name, _)| *name == wanted).map_or("?".into(), |(_, value)| value)
    };
    let [white, black] = Side::BOTH.map(|side| record.tags.name(side).map_or("?".into(), String::from));
    let mut tags = vec![
        ("Event", occasion("Event")),
        ("Site", occasion("Site")),
        ("Date", date_tag(record.tags.date())),
        ("Round", occasion("Round")),
        ("White", white),
        ("Black", black),
        ("Result", result.into()),
    ];
    for (name, side) in [("WhiteElo", Side::White), ("BlackElo", Side::Black)] {
        tags.extend(record.tags.rating(side).map(|rating| (name, rating.to_string())));
    }
    if let Some(TimeControl::Timed { base, increment }) = replayed.game.time_control {
        tags.push(("TimeControl", format!("{base}+{increment}")));
    }
    tags.push(("Annotator", "chessprint".into()));
    tags
}

fn date_tag(date: Date) -> String {
    const UNKNOWN: &str = "????.??.??";
    let known = if date == Date::UNKNOWN { String::new() } else { date.to_string().replace('-', ".") };
    format!("{known}{}", UNKNOWN.get(known.len()..).unwrap_or_default())
}

fn clock_command(clock: Clock) -> Option<String> {
    let centiseconds = clock.centiseconds()?;
    let seconds = centiseconds / 100;
    let fraction = format!(".{:02}", centiseconds % 100);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    Some(format!("[%clk {}:{:02}:{:02}{fraction}] ", seconds / 3600, seconds / 60 % 60, seconds % 60))
}

/// Such as `12%. Expected: e4 52%, d4 30%, in 2.1 s. Win 51%, draw 4%, loss 45%.`
fn comment(prediction: &MovePrediction, top: usize) -> String {
    let played = prediction.moves.iter().find(|candidate| Some(&candidate.uci) == prediction.played.as_ref());
    let likeliest = prediction.moves.iter().take(top);
    let likeliest: Vec<_> =
        likeliest.map(|candidate| format!("{} {}", candidate.san, chance(candidate.probability))).collect();
    let mut text = format!(
        "{}. Expected: {}",
        chance(played.map_or(0.0, |played| played.probability)),
        likeliest.join(", ")
    );
    if let Some(seconds) = prediction.seconds {
        text += &format!(", in {:.1} s", seconds.p50);
    }
    if let Some(chances) = prediction.chances {
        let [win, draw, loss] = [chances.win, chances.draw, chances.loss].map(chance);
        text += &format!(". Win {win}, draw {draw}, loss {loss}");
    }
    text + "."
}
