//! Lichess's NDJSON and chess.com's JSON, rewritten as PGN one game at a time.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufReader, Read},
    mem,
};

use anyhow::{Result, bail};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{
    chunk::{CHUNK_BYTES, Chunk, Sink, TextBuffer},
    error::{Damage, NoGames},
    lichess_json,
};
use crate::pgn::MAX_GAME;

/// The most JSON in one game, which with analysis is several times its PGN.
const MAX_OBJECT_BYTES: usize = 8 * MAX_GAME;

/// Whether `head` opens an object with a key, or a list of them. A PGN comment has no `"key":`.
pub(super) fn is_json(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    let object = head.strip_prefix(b"[").unwrap_or(head).trim_ascii_start();
    let Some(fields) = object.strip_prefix(b"{") else { return false };
    let Some(key) = fields.trim_ascii_start().strip_prefix(b"\"") else { return false };
    let Some(key_length) = memchr::memchr(b'"', key) else { return false };
    key[key_length + 1..].trim_ascii_start().starts_with(b":")
}

/// Sends the games in a sequence of JSON values to `sink`, as PGN.
pub(super) fn read_chunks(input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
    let bytes_left = Cell::new(MAX_OBJECT_BYTES);
    let input = BufReader::new(LimitedReader { input, bytes_left: &bytes_left });
    let mut converter =
        PgnConverter { text: TextBuffer::new(), games: 0, sink, bytes_left: &bytes_left, sink_error: None };
    let parsed = converter.convert_all(input);
    if let Some(error) = converter.sink_error.take() {
        return Err(error);
    }
    if converter.games == 0 && parsed.is_ok() {
        bail!(NoGames("it is JSON without games from Lichess or chess.com"));
    }
    converter.flush()?;
    if let Err(error) = parsed {
        bail!(Damage(error.to_string()));
    }
    Ok(())
}

/// Stops one game from taking unbounded memory. [`PgnConverter`] resets the limit after each game.
struct LimitedReader<'a> {
    input: &'a mut dyn Read,
    bytes_left: &'a Cell<usize>,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let Some(bytes_left) = self.bytes_left.get().checked_sub(length) else {
            return Err(io::Error::other("a game is longer than 8 MiB of JSON"));
        };
        self.bytes_left.set(bytes_left);
        Ok(length)
    }
}

/// A serde visitor of a game, a list of games, or an object with such a list under `games`.
struct PgnConverter<'a> {
    /// PGN that has not yet been sent to the sink.
    text: TextBuffer,
    games: u64,
    sink: Sink<'a>,
    bytes_left: &'a Cell<usize>,
    /// The sink's own error, which serde cannot carry.
    sink_error: Option<anyhow::Error>,
}

impl PgnConverter<'_> {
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

    /// Appends `object` as PGN, if it is a game.
    fn push_game(&mut self, object: &Value) {
        let pgn = match object["pgn"].as_str() {
            Some(pgn) => Some(pgn.to_owned()),
            None => lichess_json::to_pgn(object),
        };
        if let Some(pgn) = pgn {
            self.text.storage.extend_from_slice(pgn.as_bytes());
            self.text.storage.extend_from_slice(b"\n\n");
            self.games += 1;
        }
    }

    fn flush(&mut self) -> Result<()> {
        let text = mem::replace(&mut self.text, TextBuffer::new());
        (self.sink)(Chunk::Text(text))
    }
}

impl<'de> DeserializeSeed<'de> for &mut PgnConverter<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut PgnConverter<'_> {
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
        self.bytes_left.set(MAX_OBJECT_BYTES);
        self.push_game(&Value::Object(object));
        if self.text.bytes().len() >= CHUNK_BYTES
            && let Err(error) = self.flush()
        {
            self.sink_error = Some(error);
            return Err(de::Error::custom("stopped"));
        }
        Ok(())
    }
}
