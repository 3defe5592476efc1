//! Results, on standard output: words, or with `--json` only JSON Lines.

use std::io::{self, Write};

use anyhow::{Context, Result};
use chessprint_telemetry::printable;
use rayon::prelude::*;
use serde::Serialize;

use crate::GameResult;

/// The reader of standard output has gone.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Words,
    Json,
}

/// One line about a game.
pub trait GameLine: Serialize {
    fn words(&self) -> String;
}

#[derive(Serialize)]
struct Numbered<'a, Line> {
    game: u64,
    #[serde(flatten)]
    line: &'a Line,
}

impl GameLine for crate::Skipped {
    fn words(&self) -> String {
        format!("skipped, {}: {}", self.reason.replace('_', " "), self.detail)
    }
}

impl Output {
    /// Prints one result: `row` as JSON, or else the lines of `words`.
    pub fn result<Lines: IntoIterator<Item = String>>(
        self,
        row: &impl Serialize,
        words: impl FnOnce() -> Lines,
    ) -> Result<()> {
        match self {
            Self::Words => self.say_all(words()),
            Self::Json => self.data(row),
        }
    }

    /// Prints a row that is only for programs.
    pub fn data(self, row: &impl Serialize) -> Result<()> {
        match self {
            Self::Words => Ok(()),
            Self::Json => write(&(serde_json::to_string(row)? + "\n")),
        }
    }

    /// Prints a line that is only for people.
    pub fn say(self, line: &str) -> Result<()> {
        self.say_all([line.to_owned()])
    }

    /// Prints lines that are only for people.
    pub fn say_all(self, lines: impl IntoIterator<Item = String>) -> Result<()> {
        match self {
            Self::Words => {
                write(&lines.into_iter().map(|line| printable(&line).into_owned() + "\n").collect::<String>())
            }
            Self::Json => Ok(()),
        }
    }

    /// Prints a file of our own making, which as JSON is one line's `text`.
    pub fn document(self, text: &str) -> Result<()> {
        match self {
            Self::Words => write(text),
            Self::Json => self.data(&serde_json::json!({"text": text})),
        }
    }

    /// Prints some games' lines, each with its game's number. A skipped game has a line that says why.
    pub fn games<Line: GameLine + Sync>(self, games: &[GameResult<Vec<Line>>]) -> Result<()> {
        let format_game = |GameResult { game, result }: &GameResult<Vec<Line>>| match result {
            Ok(lines) => lines.iter().map(|line| self.format_numbered(*game, line)).collect(),
            Err(skipped) => self.format_numbered(*game, skipped),
        };
        write(&games.par_iter().map(format_game).collect::<Result<String>>()?)
    }

    /// Prints a line about a position that is in no game. In JSON it has the form of a game's, with the number 0.
    pub fn position(self, line: &impl GameLine) -> Result<()> {
        self.result(&Numbered { game: 0, line }, || [line.words()])
    }

    fn format_numbered(self, game: u64, line: &impl GameLine) -> Result<String> {
        Ok(match self {
            Self::Words => format!("{game:>6}  {}\n", printable(&line.words())),
            Self::Json => serde_json::to_string(&Numbered { game, line })? + "\n",
        })
    }
}

fn write(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// A probability for people. It never claims certainty, which no calibration can support.
pub fn chance(probability: f64) -> String {
    let percent = 100.0 * probability;
    if percent < 1.0 {
        "<1%".into()
    } else if percent > 99.0 {
        ">99%".into()
    } else {
        format!("{percent:.0}%")
    }
}
