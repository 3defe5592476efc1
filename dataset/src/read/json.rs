//! Games in JSON. Lichess's and chess.com's are rewritten as PGN one at a time, and flat objects are a table's rows.

use std::{
    fmt,
    io::{BufReader, Read},
    mem,
};

use anyhow::{Result, bail};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{
    chunk::{CHUNK_BYTES, Chunk, Sink, TextBuffer},
    error::{Damage, NoGames},
    lichess_json,
    limited::RecordLimit,
    padding::UnpaddedReader,
    peek::PeekReader,
};
use crate::{
    pgn::{Rows, Tag},
    table::{Field, Layout, TextRows},
};

/// Whether `head` opens an object with a key, or a list of them. A PGN comment has no `"key":`.
pub(super) fn is_json(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    let object = head.strip_prefix(b"[").unwrap_or(head).trim_ascii_start();
    let Some(fields) = object.strip_prefix(b"{") else { return false };
    let Some(key) = fields.trim_ascii_start().strip_prefix(b"\"") else { return false };
    let Some(key_length) = memchr::memchr(b'"', key) else { return false };
    key[key_length + 1..].trim_ascii_start().starts_with(b":")
}

/// Sends the games in a sequence of JSON values to `sink`.
pub(super) fn read_chunks(input: &mut PeekReader<impl Read>, sink: Sink<'_>) -> Result<()> {
    let first_bytes = input
        .head()
        .trim_ascii_start()
        .split_inclusive(|&byte| byte == b'"')
        .next()
        .unwrap_or_default()
        .to_vec();
    let limit = RecordLimit::default();
    let mut converter = Converter {
        text: TextBuffer::new(),
        rows: TextRows::default(),
        is_in_text: false,
        games: 0,
        other_keys: Vec::new(),
        sink,
        limit: &limit,
        stop_cause: None,
    };
    let parsed =
        converter.convert_all(BufReader::new(limit.reader(UnpaddedReader::new(input, &first_bytes))));
    if let Some(error) = converter.stop_cause.take() {
        return Err(error);
    }
    if converter.games == 0 && parsed.is_ok() {
        if converter.other_keys.is_empty() {
            bail!(NoGames("it is JSON without games".into()));
        }
        bail!(Layout::refusal(&converter.other_keys));
    }
    converter.flush()?;
    if let Err(error) = parsed {
        bail!(Damage(error.to_string()));
    }
    Ok(())
}

/// A serde visitor of a game, a list of games, or an object with such a list under `games`.
struct Converter<'a> {
    /// The games that have not yet been sent to the sink. Only one of these two holds any.
    text: TextBuffer,
    rows: TextRows,
    /// Whether the last game was text.
    is_in_text: bool,
    games: u64,
    /// Those of the first object that is no game.
    other_keys: Vec<String>,
    sink: Sink<'a>,
    limit: &'a RecordLimit,
    /// The sink's error or a refusal of the file, which serde cannot carry.
    stop_cause: Option<anyhow::Error>,
}

impl Converter<'_> {
    /// Visits each top-level value, up to the first error.
    fn convert_all(&mut self, input: impl Read) -> serde_json::Result<()> {
        let mut json = serde_json::Deserializer::from_reader(input);
        // `end` fails for as long as anything but white space follows.
        while let Err(error) = json.end() {
            if error.is_io() {
                return Err(error);
            }
            (&mut *self).deserialize(&mut json)?;
        }
        Ok(())
    }

    /// Keeps `object`, if it is a game.
    fn push(&mut self, object: Map<String, Value>) -> Result<()> {
        let keys: Vec<_> = object.keys().collect();
        if let Some(layout) = row_layout(&object, &keys) {
            if is_by_column(&layout, &object) {
                bail!(NoGames("it is a table by columns: save it with an object for each game, as orient=\"records\" does".into()));
            }
            return self.push_row(&layout, &object);
        }
        if self.games == 0 && self.other_keys.is_empty() {
            self.other_keys = keys.into_iter().cloned().collect();
        }
        let object = Value::Object(object);
        match object["pgn"].as_str().map(String::from).or_else(|| lichess_json::to_pgn(&object)) {
            Some(pgn) => self.push_text(&pgn),
            None => Ok(()),
        }
    }

    fn push_text(&mut self, pgn: &str) -> Result<()> {
        if !self.is_in_text && self.rows.row_count() > 0 {
            self.flush()?;
        }
        self.is_in_text = true;
        self.text.storage.extend_from_slice(pgn.as_bytes());
        self.text.storage.extend_from_slice(b"\n\n");
        self.count_game()
    }

    fn push_row(&mut self, layout: &Layout, object: &Map<String, Value>) -> Result<()> {
        if self.is_in_text {
            self.flush()?;
            (self.sink)(Chunk::End { offset: 0 })?;
        }
        self.is_in_text = false;
        self.rows.push(&layout.fields, object.values().map(cell_text));
        self.count_game()
    }

    fn count_game(&mut self) -> Result<()> {
        self.games += 1;
        if self.text.bytes().len() + self.rows.bytes() >= CHUNK_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.is_in_text {
            (self.sink)(Chunk::Text(mem::replace(&mut self.text, TextBuffer::new())))
        } else {
            (self.sink)(Chunk::Rows(mem::take(&mut self.rows)))
        }
    }
}

/// `None` unless the object is a row of a table of games, and not a game as Lichess or chess.com gives it.
fn row_layout(object: &Map<String, Value>, keys: &[&String]) -> Option<Layout> {
    let has_tagged_pgn = object.get("pgn").and_then(Value::as_str).is_some_and(|pgn| pgn.contains("\"]"));
    if has_tagged_pgn || object.get("players").is_some_and(Value::is_object) {
        return None;
    }
    let layout = Layout::of(keys);
    let has_tags = [Tag::White, Tag::Black, Tag::Result, Tag::TimeControl]
        .iter()
        .any(|&tag| layout.has(Field::Tag(tag)));
    let is_read_otherwise = ["moves", "pgn"].iter().any(|key| object.get(*key).is_some_and(Value::is_string));
    (layout.holds_games() && (has_tags || !is_read_otherwise)).then_some(layout)
}

/// Whether the object's values are whole columns, and not one game's cells.
fn is_by_column(layout: &Layout, object: &Map<String, Value>) -> bool {
    layout.fields.iter().zip(object.values()).any(|(field, value)| match (field, value) {
        (Some(Field::Moves), Value::Array(moves)) => {
            moves.iter().any(|item| item.as_str().is_some_and(|text| text.contains(' ')))
        }
        (Some(Field::Moves | Field::Pgn), Value::Object(_)) | (Some(_), Value::Array(_)) => true,
        _ => false,
    })
}

fn cell_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        Value::Array(moves) => moves
            .iter()
            .map(|item| item.as_str().map_or_else(|| item.to_string(), String::from))
            .collect::<Vec<_>>()
            .join(" "),
        Value::Null | Value::Object(_) => String::new(),
    }
}

impl<'de> DeserializeSeed<'de> for &mut Converter<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Converter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a game or a list of games")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut games: A) -> Result<(), A::Error> {
        while games.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut object = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            if key == "games" {
                fields.next_value_seed(&mut *self)?;
            } else {
                object.insert(key, fields.next_value()?);
            }
        }
        self.limit.start_next_record();
        if let Err(error) = self.push(object) {
            self.stop_cause = Some(error);
            return Err(de::Error::custom("stopped"));
        }
        Ok(())
    }
}
