//! Rows whose columns are Arrow arrays, as Parquet gives them.

use anyhow::{Context, Result};
use arrow_array::{Array, ArrayRef, Date32Array, Int16Array, RecordBatch, StringViewArray, cast::AsArray};
use arrow_schema::DataType;
use chessprint_games::{Date, Side};

use super::{field::Field, row::RowGame};
use crate::pgn::{RawGame, Rows, Tag};

/// One record batch.
pub(crate) struct ArrowRows {
    columns: Vec<Column>,
    row_count: usize,
}

/// The types of Lichess's own tables are read as they are, and any other is first turned into text.
enum Column {
    Text {
        field: Field,
        cells: StringViewArray,
    },
    /// Each cell is written as `[e4, e5]`.
    MoveList {
        cells: StringViewArray,
    },
    Rating {
        side: Side,
        cells: Int16Array,
    },
    Date {
        cells: Vec<Option<Date>>,
    },
}

impl ArrowRows {
    /// `fields` are those of the batch's columns.
    pub fn new(batch: &RecordBatch, fields: &[Field]) -> Result<Self> {
        let mut columns = Vec::new();
        for (&field, array) in fields.iter().zip(batch.columns()) {
            if array.null_count() == array.len() {
                continue;
            }
            columns.push(match (field, array.data_type()) {
                (Field::Rating(side), DataType::Int16) => {
                    Column::Rating { side, cells: array.as_primitive().clone() }
                }
                (Field::Tag(Tag::UtcDate), DataType::Date32) => {
                    Column::Date { cells: dates(array.as_primitive()) }
                }
                (Field::Moves, DataType::List(_)) => Column::MoveList { cells: as_text(array)? },
                _ => Column::Text { field, cells: as_text(array)? },
            });
        }
        Ok(Self { columns, row_count: batch.num_rows() })
    }
}

/// Games come by the day, so the calendar is asked only when that changes.
fn dates(days: &Date32Array) -> Vec<Option<Date>> {
    let mut dates = Vec::with_capacity(days.len());
    let mut previous_day = None;
    let mut date = None;
    for day in days {
        if day != previous_day {
            previous_day = day;
            date = day.and_then(Date::from_unix_days);
        }
        dates.push(date);
    }
    dates
}

fn as_text(array: &ArrayRef) -> Result<StringViewArray> {
    let mut array = array.clone();
    // Parquet's times are in UTC, and naming a zone would need the database of all of them.
    if let DataType::Timestamp(unit, Some(_)) = array.data_type() {
        array = arrow_cast::cast(&array, &DataType::Timestamp(*unit, None))?;
    }
    let text = arrow_cast::cast(&array, &DataType::Utf8View)?;
    text.as_string_view_opt().cloned().context("a column is not text")
}

impl Rows for ArrowRows {
    fn row_count(&self) -> usize {
        self.row_count
    }

    fn read<'a>(&'a self, first_row: usize, games: &mut [RawGame<'a>]) {
        let mut games: Vec<_> = games.iter_mut().map(RowGame::new).collect();
        for column in &self.columns {
            column.read(first_row, &mut games);
        }
        for game in &mut games {
            game.finish();
        }
    }
}

impl Column {
    fn read<'a>(&'a self, first_row: usize, games: &mut [RowGame<'a, '_>]) {
        let rows = (first_row..).zip(games);
        match self {
            &Self::Text { field, ref cells } => {
                for (row, game) in rows.filter(|&(row, _)| cells.is_valid(row)) {
                    game.set_text(field, cells.value(row).as_bytes());
                }
            }
            Self::MoveList { cells } => {
                for (row, game) in rows.filter(|&(row, _)| cells.is_valid(row)) {
                    game.set_text(Field::Moves, cells.value(row).trim_matches(['[', ']']).as_bytes());
                }
            }
            &Self::Rating { side, ref cells } => {
                for (row, game) in rows.filter(|&(row, _)| cells.is_valid(row)) {
                    game.set_rating(side, u16::try_from(cells.value(row)).unwrap_or(0));
                }
            }
            Self::Date { cells } => {
                for (row, game) in rows {
                    game.set_date(cells[row]);
                }
            }
        }
    }
}
