//! Tables as comma-, semicolon- or tab-separated text.

use std::{io::Read, iter, mem};

use anyhow::{Result, bail};
use csv::{ByteRecord, ReaderBuilder};
use memchr::{memchr_iter, memmem};

use super::{
    chunk::{CHUNK_BYTES, Chunk, Sink},
    error::Damage,
    limited::RecordLimit,
    padding::UnpaddedReader,
};
use crate::{
    pgn::{Tag, TextGames, starts_a_game},
    table::{Field, Layout, TextRows},
};

/// Spreadsheets write semicolons where the comma is the decimal sign.
const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];
/// Is read after the input, as a row of its own unless a quote is still open.
const END_MARK: &[u8] = b"\n\0end";
/// The most lines of title or notes above a header.
const MAX_TITLE_LINES: usize = 8;

/// The first row of a table.
pub(super) struct CsvHeader {
    /// In the file.
    offset: usize,
    /// Its first line.
    text: Vec<u8>,
    delimiter: u8,
    columns: Vec<String>,
    layout: Layout,
}

impl CsvHeader {
    /// `None` unless `head` starts with a table, or has a table of games below a title.
    pub fn find(head: &[u8]) -> Option<Self> {
        let mut first = None;
        let line_starts = iter::once(0).chain(memchr_iter(b'\n', head).map(|line_break| line_break + 1));
        for offset in
            line_starts.take(MAX_TITLE_LINES + 1).take_while(|&offset| !starts_a_game(&head[offset..]))
        {
            match Self::at_start_of(&head[offset..]) {
                Some(header) if header.layout.holds_games() => return Some(Self { offset, ..header }),
                header if offset == 0 => first = header,
                _ => {}
            }
        }
        first
    }

    /// A table starts with two rows that have the same columns.
    fn at_start_of(head: &[u8]) -> Option<Self> {
        let candidates = DELIMITERS.into_iter().filter_map(|delimiter| Self::with_delimiter(head, delimiter));
        let header = candidates.max_by_key(|header| (header.layout.holds_games(), header.columns.len()))?;
        let is_table = match TextGames::new(head).next() {
            _ if has_quoted_pgn(head) => true,
            // The title and the note above a file's first game may happen to have as many commas.
            Some(game) => header.columns.len() > 1 && header.layout.holds_games() && game.tags.is_empty(),
            None => header.columns.len() > 1,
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
        let text = head.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next()?.into();
        Some(Self { offset: 0, text, delimiter, layout: Layout::of(&columns), columns })
    }

    /// Sends the rows of `input`, which has this header, to `sink`. What was read before an error is sent first.
    pub fn read_chunks(&self, input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
        if !self.layout.holds_games() {
            bail!(Layout::refusal(&self.columns));
        }
        input.read_exact(&mut vec![0; self.offset])?;
        let limit = RecordLimit::default();
        let mut reader = ReaderBuilder::new()
            .delimiter(self.delimiter)
            .flexible(true)
            .from_reader(limit.reader(UnpaddedReader::new(input, &self.text)).chain(END_MARK));
        let mut rows = TextRows::default();
        let mut record = ByteRecord::new();
        let outcome = loop {
            match self.read_row(&mut reader, &mut record) {
                Ok(true) => limit.start_next_record(),
                Ok(false) => break Ok(()),
                Err(damage) => break Err(damage),
            }
            if self.is_game(&record) && record != *reader.byte_headers()? {
                rows.push(&self.layout.fields, record.iter());
            }
            if rows.bytes() >= CHUNK_BYTES {
                sink(Chunk::Rows(mem::take(&mut rows)))?;
            }
        };
        sink(Chunk::Rows(rows))?;
        Ok(outcome?)
    }

    /// Whether a row has moves or two players, as a spreadsheet's empty rows and totals do not.
    fn is_game(&self, record: &ByteRecord) -> bool {
        let has = |field| {
            let mut cells = self.layout.fields.iter().zip(record);
            cells.any(|(column, cell)| *column == Some(field) && !cell.trim_ascii().is_empty())
        };
        has(Field::Moves) || has(Field::Pgn) || (has(Field::Tag(Tag::White)) && has(Field::Tag(Tag::Black)))
    }

    /// Replaces `record` with the next row. Returns false after the last.
    fn read_row(&self, reader: &mut csv::Reader<impl Read>, record: &mut ByteRecord) -> Result<bool, Damage> {
        let row = reader.position().record().max(1) + 1;
        let has_row = reader.read_byte_record(record).map_err(|error| Damage(error.to_string()))?;
        let text = record.as_slice();
        if !has_row || text == END_MARK.trim_ascii_start() {
            return Ok(false);
        }
        if text.ends_with(END_MARK) {
            return Err(Damage(format!("a quote in row {row} is never closed")));
        }
        if text.contains(&0) {
            return Err(Damage(format!("the text gives way to zeros or binary data in row {row}")));
        }
        if record.len() != self.columns.len() && !text.trim_ascii().is_empty() {
            let expected = self.columns.len();
            return Err(Damage(format!("row {row} has {} of the table's {expected} columns", record.len())));
        }
        Ok(true)
    }
}

/// Whether a cell starts with a tag, whose quotes are then doubled: `"[Event ""`.
fn has_quoted_pgn(head: &[u8]) -> bool {
    memmem::find_iter(head, b"\"[").any(|quote| {
        let tag = &head[quote + 2..];
        let name_length = tag.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        tag[name_length..].starts_with(b" \"\"")
    })
}
