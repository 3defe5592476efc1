//! Tables as comma-, semicolon- or tab-separated text.

use std::{
    io::{self, Read},
    mem,
};

use anyhow::{Result, bail};
use csv::{ByteRecord, ReaderBuilder};
use memchr::memmem;

use super::{
    chunk::{CHUNK_BYTES, Chunk, Sink},
    error::Damage,
    limited::RecordLimit,
    padding::CTRL_Z,
};
use crate::{
    pgn::{TextGames, starts_a_game},
    table::{Layout, TextRows},
};

/// Spreadsheets write semicolons where the comma is the decimal sign.
const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];
/// How PGN starts inside a cell, where each quote is doubled.
const QUOTED_PGN: &[u8] = b"\"[Event \"\"";

/// The first row of a table.
pub(super) struct CsvHeader {
    delimiter: u8,
    columns: Vec<String>,
    layout: Layout,
}

impl CsvHeader {
    /// `None` unless `head` starts with a table: two rows that have the same columns.
    pub fn find(head: &[u8]) -> Option<Self> {
        if starts_a_game(head) {
            return None;
        }
        let candidates = DELIMITERS.into_iter().filter_map(|delimiter| Self::with_delimiter(head, delimiter));
        let header = candidates.max_by_key(|header| (header.layout.holds_games(), header.columns.len()))?;
        let has_quoted_pgn = memmem::find(head, QUOTED_PGN).is_some();
        let is_table = match header.columns.len() {
            1 => has_quoted_pgn,
            // The title and the note above a file's first game may happen to have as many commas.
            _ => has_quoted_pgn || header.layout.holds_games() || TextGames::new(head).next().is_none(),
        };
        is_table.then_some(header)
    }

    fn with_delimiter(head: &[u8], delimiter: u8) -> Option<Self> {
        let mut reader = ReaderBuilder::new().delimiter(delimiter).from_reader(head);
        let header = reader.byte_headers().ok()?;
        if header.as_slice().iter().any(u8::is_ascii_control) {
            return None;
        }
        let columns: Vec<String> = header.iter().map(|name| String::from_utf8_lossy(name).into()).collect();
        reader.byte_records().next()?.ok()?;
        Some(Self { delimiter, layout: Layout::of(&columns), columns })
    }

    /// Sends the rows of `input`, which starts with this header, to `sink`. What was read before an error is sent first.
    pub fn read_chunks(&self, input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
        if !self.layout.holds_games() {
            bail!(Layout::refusal(&self.columns));
        }
        let limit = RecordLimit::default();
        let mut reader = ReaderBuilder::new()
            .delimiter(self.delimiter)
            .flexible(true)
            .from_reader(limit.reader(&mut *input));
        let mut rows = TextRows::default();
        let mut record = ByteRecord::new();
        let outcome = loop {
            match self.read_row(&mut reader, &mut record) {
                Ok(true) => limit.start_next_record(),
                Ok(false) => break Ok(()),
                Err(damage) => break Err(damage),
            }
            // Spreadsheets save empty rows below the last.
            if !record.as_slice().trim_ascii().is_empty() && record != *reader.byte_headers()? {
                rows.push(&self.layout.fields, record.iter());
            }
            if rows.bytes() >= CHUNK_BYTES {
                sink(Chunk::Rows(mem::take(&mut rows)))?;
            }
        };
        sink(Chunk::Rows(rows))?;
        outcome?;
        drop(reader);
        // Reading past any padding verifies the source's checksum, if it has one.
        io::copy(input, &mut io::sink()).map_err(Damage::from)?;
        Ok(())
    }

    /// Replaces `record` with the next row. Returns false after the last.
    fn read_row(&self, reader: &mut csv::Reader<impl Read>, record: &mut ByteRecord) -> Result<bool, Damage> {
        let line = reader.position().line();
        let has_row = reader.read_byte_record(record).map_err(|error| Damage(error.to_string()))?;
        let text = record.as_slice();
        if !has_row || text.starts_with(&[CTRL_Z]) {
            return Ok(false);
        }
        if text.contains(&0) {
            return Err(Damage(format!("the text gives way to zeros or binary data in line {line}")));
        }
        if record.len() != self.columns.len() && !text.trim_ascii().is_empty() {
            let expected = self.columns.len();
            return Err(Damage(format!(
                "line {line} has {} of the table's {expected} columns",
                record.len()
            )));
        }
        Ok(true)
    }
}
