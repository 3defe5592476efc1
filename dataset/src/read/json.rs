//! Lichess's NDJSON and chess.com's JSON, rewritten as PGN one game at a time.

use std::{
    cell::Cell,
    fmt::{self, Write},
    io::{self, BufReader, Read},
    mem,
};

use anyhow::Result;
use chessprint_games::{Moment, Outcome};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{
    container::{Damage, NoGames},
    piece::{Piece, Sink, Text},
    text::PIECE,
};
use crate::pgn::MAX_GAME;

/// The most JSON in one game, which with analysis is several times its PGN.
const MAX_OBJECT: usize = 8 * MAX_GAME;

/// Whether `head` opens an object with a key, or a list of them. A PGN comment has no `"key":`.
pub(super) fn starts(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    let object = head.strip_prefix(b"[").unwrap_or(head).trim_ascii_start();
    let key = object.strip_prefix(b"{").and_then(|inside| inside.trim_ascii_start().strip_prefix(b"\""));
    let after_key = key.and_then(|key| key.splitn(2, |&byte| byte == b'"').nth(1));
    after_key.is_some_and(|rest| rest.trim_ascii_start().starts_with(b":"))
}

pub(super) fn feed(input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
    let allowance = Cell::new(MAX_OBJECT);
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::new(Rationed { input, allowance: &allowance }));
    let mut output =
        Output { text: Text::with_capacity(0), games: 0, sink, allowance: &allowance, refusal: None };
    let mut parsed = Ok(());
    // `end` fails for as long as anything but white space follows.
    while parsed.is_ok() {
        match json.end() {
            Ok(()) => break,
            Err(error) if error.is_io() => parsed = Err(error),
            Err(_) => parsed = output.deserialize(&mut json),
        }
    }
    output.refusal.take().map_or(Ok(()), Err)?;
    if output.games == 0 && parsed.is_ok() {
        return Err(NoGames("it is JSON without games from Lichess or chess.com").into());
    }
    output.flush()?;
    Ok(parsed.map_err(|error| Damage(error.to_string()))?)
}

/// Stops one game from taking unbounded memory.
struct Rationed<'a> {
    input: &'a mut dyn Read,
    allowance: &'a Cell<usize>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let left = self.allowance.get().checked_sub(length);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a game is longer than 8 MiB of JSON"))?);
        Ok(length)
    }
}

/// Visits a game, a list of games, or an object with such a list under `games`.
struct Output<'a> {
    text: Text,
    games: u64,
    sink: Sink<'a>,
    allowance: &'a Cell<usize>,
    /// The sink's own error, which serde cannot carry.
    refusal: Option<anyhow::Error>,
}

impl Output<'_> {
    fn flush(&mut self) -> Result<()> {
        (self.sink)(Piece::Text(mem::replace(&mut self.text, Text::with_capacity(0))))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Output<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Output<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a game or a list of games")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut games: A) -> Result<(), A::Error> {
        while games.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut game = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            if key == "games" {
                fields.next_value_seed(&mut *self)?;
            } else {
                game.insert(key, fields.next_value()?);
            }
        }
        self.allowance.set(MAX_OBJECT);
        let game = Value::Object(game);
        if let Some(pgn) = game["pgn"].as_str().map(String::from).or_else(|| lichess_pgn(&game)) {
            self.text.buffer.extend(pgn.bytes().chain(*b"\n\n"));
            self.games += 1;
        }
        if self.text.bytes().len() >= PIECE {
            self.refusal = self.flush().err();
        }
        self.refusal.as_ref().map_or(Ok(()), |_| Err(de::Error::custom("stopped")))
    }
}

/// A whole number, also as a data frame or a spreadsheet may have saved it: `1510.0` or `"1510"`.
fn whole(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

fn lichess_pgn(game: &Value) -> Option<String> {
    // An export may be asked to leave out the moves.
    let moves = game["moves"].as_str().or(game["players"]["white"].is_object().then_some(""))?;
    let outcome = match (game["winner"].as_str(), game["status"].as_str()) {
        (Some("white"), _) => Outcome::WhiteWon,
        (Some("black"), _) => Outcome::BlackWon,
        (_, Some("draw" | "stalemate" | "outoftime" | "timeout" | "insufficientMaterialClaim")) => {
            Outcome::Drawn
        }
        _ => Outcome::Undecided,
    };
    let began = whole(&game["createdAt"])
        .and_then(|time| time.try_into().ok())
        .and_then(Moment::from_unix_milliseconds);
    let time_control = match (whole(&game["clock"]["initial"]), whole(&game["clock"]["increment"])) {
        (Some(base), increment) => Some(format!("{base}+{}", increment.unwrap_or(0))),
        _ => (game["speed"] == "correspondence").then(|| "-".into()),
    };

    let mut pgn = String::new();
    let mut tag = |name: &str, value: &Value| {
        let text = value.as_str().map(String::from).or_else(|| whole(value).map(|number| number.to_string()));
        let escaped =
            text.map(|text| text.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " "));
        pgn.extend(escaped.map(|text| format!("[{name} \"{text}\"]\n")));
    };
    tag("Event", &if game["rated"] == false { "Casual game" } else { "Rated game" }.into());
    tag("Site", &"lichess.org".into());
    tag("GameId", &game["id"]);
    for (side, player) in [("White", &game["players"]["white"]), ("Black", &game["players"]["black"])] {
        tag(side, &player["user"]["name"]);
        tag(&format!("{side}Title"), &player["user"]["title"]);
        tag(&format!("{side}Elo"), &player["rating"]);
    }
    tag("Result", &outcome.as_str().into());
    tag("UTCDate", &began.map(|began| began.date().to_string()).into());
    tag("UTCTime", &began.map(Moment::time_of_day).into());
    tag("TimeControl", &time_control.into());
    if game["variant"] != "fromPosition" {
        tag("Variant", &game["variant"]);
    }
    tag("FEN", &game["initialFen"]);

    pgn.push('\n');
    for (ply, played) in moves.split_whitespace().enumerate() {
        // Nothing in a move may pass for PGN's own syntax.
        pgn.extend(
            played.chars().map(|c| if c.is_ascii_alphanumeric() || "-=+#".contains(c) { c } else { '~' }),
        );
        if let Some(centiseconds) = whole(&game["clocks"][ply]) {
            write!(pgn, " {{[%clk {}.{:02}]}}", centiseconds / 100, centiseconds % 100).ok()?;
        }
        pgn.push(' ');
    }
    Some(pgn + outcome.as_str())
}
