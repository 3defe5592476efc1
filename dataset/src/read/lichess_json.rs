//! One game in the JSON of Lichess's API, written as PGN.

use std::fmt::Write;

use chessprint_games::{Outcome, Timestamp};
use serde_json::Value;

use crate::table;

/// `None` if the object is not a game.
pub(super) fn to_pgn(game: &Value) -> Option<String> {
    let moves = match game["moves"].as_str() {
        Some(moves) => moves,
        // An export may be asked to leave out the moves.
        None if game["players"]["white"].is_object() => "",
        None => return None,
    };
    let outcome = outcome(game);
    let mut pgn = String::new();
    push_tags(&mut pgn, game, outcome);
    pgn.push('\n');
    for (ply, san) in moves.split_whitespace().enumerate() {
        pgn.extend(san.chars().map(sanitise));
        if let Some(centiseconds) = whole_number(&game["clocks"][ply]) {
            write!(pgn, " {{[%clk {}.{:02}]}}", centiseconds / 100, centiseconds % 100).ok()?;
        }
        pgn.push(' ');
    }
    pgn.push_str(outcome.as_str());
    Some(pgn)
}

/// Keeps a character of a move from passing for PGN's own syntax.
fn sanitise(character: char) -> char {
    if character.is_ascii_alphanumeric() || "-=+#".contains(character) { character } else { '^' }
}

fn push_tags(pgn: &mut String, game: &Value, outcome: Outcome) {
    let event = if game["rated"] == false { "Casual game" } else { "Rated game" };
    push_tag(pgn, "Event", event);
    push_tag(pgn, "Site", "lichess.org");
    push_json_tag(pgn, "GameId", &game["id"]);
    for (side, key) in [("White", "white"), ("Black", "black")] {
        let player = &game["players"][key];
        // An export has the account under `user`, and a stream of games has it in the player itself.
        let account = player.get("user").unwrap_or(player);
        let name = ["name", "userId", "id"].iter().find_map(|&key| account.get(key));
        push_json_tag(pgn, side, name.unwrap_or(&Value::Null));
        push_json_tag(pgn, &format!("{side}Title"), &account["title"]);
        push_json_tag(pgn, &format!("{side}Elo"), &player["rating"]);
    }
    push_tag(pgn, "Result", outcome.as_str());
    if let Some(start) = start_time(game) {
        push_tag(pgn, "UTCDate", &start.date().to_string());
        push_tag(pgn, "UTCTime", &start.time_of_day());
    }
    if let Some(time_control) = time_control(game) {
        push_tag(pgn, "TimeControl", &time_control);
    }
    let variant = game["variant"].get("key").unwrap_or(&game["variant"]);
    if variant != "fromPosition" {
        push_json_tag(pgn, "Variant", variant);
    }
    if game["initialFen"] != "startpos" {
        push_json_tag(pgn, "FEN", &game["initialFen"]);
    }
}

fn push_tag(pgn: &mut String, name: &str, value: &str) {
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " ");
    pgn.push_str(&format!("[{name} \"{escaped}\"]\n"));
}

/// Writes a tag if `value` is a string or a whole number.
fn push_json_tag(pgn: &mut String, name: &str, value: &Value) {
    if let Some(text) = value.as_str() {
        push_tag(pgn, name, text);
    } else if let Some(number) = whole_number(value) {
        push_tag(pgn, name, &number.to_string());
    }
}

fn outcome(game: &Value) -> Outcome {
    // Streams give the status as a number with a `statusName`, or as an object.
    let status =
        [&game["statusName"], &game["status"], &game["status"]["name"]].into_iter().find_map(Value::as_str);
    match (game["winner"].as_str(), status) {
        (Some("white"), _) => Outcome::WhiteWon,
        (Some("black"), _) => Outcome::BlackWon,
        (_, Some("draw" | "stalemate" | "outoftime" | "timeout" | "insufficientMaterialClaim")) => {
            Outcome::Drawn
        }
        _ => Outcome::Undecided,
    }
}

fn start_time(game: &Value) -> Option<Timestamp> {
    let milliseconds = whole_number(&game["createdAt"])?;
    Timestamp::from_unix_milliseconds(milliseconds.try_into().ok()?)
}

/// The value of the `TimeControl` tag.
fn time_control(game: &Value) -> Option<String> {
    if let Some(base) = whole_number(&game["clock"]["initial"]) {
        let increment = whole_number(&game["clock"]["increment"]).unwrap_or(0);
        Some(format!("{base}+{increment}"))
    } else if game["speed"] == "correspondence" {
        Some("-".into())
    } else {
        None
    }
}

/// A whole number, also as a data frame or a spreadsheet may have saved it: `1510.0` or `"1510"`.
fn whole_number(value: &Value) -> Option<u64> {
    match value.as_str() {
        Some(text) => table::whole_number(text.as_bytes()),
        None => table::as_whole_number(value.as_f64()?),
    }
}
