//! Results, on standard output: words, or with `--json` only JSON Lines.

use std::io::{self, Write};

use anyhow::{Context, Result};
use chessprint_telemetry::printable;
use serde::Serialize;

/// The reader of standard output has gone.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Words,
    Json,
    /// For a command that is part of another.
    Silent,
}

impl Output {
    /// One result: `row` as JSON, or else the lines of `words`.
    pub fn format<Lines: IntoIterator<Item = String>>(
        self,
        row: &impl Serialize,
        words: impl FnOnce() -> Lines,
    ) -> Result<String> {
        if self == Self::Json {
            return Ok(serde_json::to_string(row)? + "\n");
        }
        Ok(words().into_iter().map(|line| printable(&line).into_owned() + "\n").collect())
    }

    /// Prints one result.
    pub fn result<Lines: IntoIterator<Item = String>>(
        self,
        row: &impl Serialize,
        words: impl FnOnce() -> Lines,
    ) -> Result<()> {
        self.write(&self.format(row, words)?)
    }

    /// Prints a file of our own making, which as JSON is one line's `text`.
    pub fn document(self, text: &str) -> Result<()> {
        if self == Self::Json {
            self.result(&serde_json::json!({"text": text}), || [])
        } else {
            self.write(text)
        }
    }

    /// Prints a line that is only for people.
    pub fn say(self, line: &str) -> Result<()> {
        if self == Self::Json { Ok(()) } else { self.write(&format!("{}\n", printable(line))) }
    }

    /// Prints what [`format`](Self::format) made.
    pub fn write(self, text: &str) -> Result<()> {
        match io::stdout().write_all(if self == Self::Silent { b"" } else { text.as_bytes() }) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
            written => written.context("cannot write to standard output"),
        }
    }
}

/// A probability for people. It never claims certainty, which no calibration can support.
pub fn chance(probability: f64) -> String {
    match 100.0 * probability {
        percent if percent < 1.0 => "<1%".into(),
        percent if percent > 99.0 => ">99%".into(),
        percent => format!("{percent:.0}%"),
    }
}

/// A probability for programs, without the digits that widening an f32 makes up.
pub fn rounded(probability: f32) -> f64 {
    (1e6 * f64::from(probability)).round() / 1e6
}
