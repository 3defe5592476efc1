//! The one table type, which is made from typed rows.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::{confusion::ConfusionMatrix, plot::Plot};

/// A row of a table. Programs get its serialised fields, and people get its columns.
///
/// ```
/// use chessprint_analysis::report::{Column, Row, Table, Unit};
///
/// #[derive(serde::Serialize)]
/// struct Wins {
///     games: usize,
///     won: f64,
/// }
///
/// impl Row for Wins {
///     const COLUMNS: &'static [Column<Self>] = &[
///         Column::new("games", "Games", Unit::Plain, |row| row.games.into()),
///         Column::new("won", "Won", Unit::Percent, |row| row.won.into()),
///     ];
/// }
///
/// let table = Table::new("wins", &[Wins { games: 8, won: 0.25 }]);
/// assert_eq!(table.text(), [["Games", "Won"], ["8", "25.0%"]]);
/// ```
pub trait Row: Serialize + Sized + 'static {
    /// From left to right.
    const COLUMNS: &'static [Column<Self>];
}

/// One column of a table of `R`s.
pub struct Column<R> {
    header: ColumnHeader,
    cell: fn(&R) -> Cell,
}

impl<R> Column<R> {
    /// `key` names the field in JSON, and `cell` reads it from a row.
    pub const fn new(key: &'static str, heading: &'static str, unit: Unit, cell: fn(&R) -> Cell) -> Self {
        Self { header: ColumnHeader { key, heading, unit }, cell }
    }

    /// A row's cell in this column, as plain text.
    pub(super) fn text(&self, row: &R) -> String {
        (self.cell)(row).text(self.header.unit)
    }
}

/// It is stored as `[key, heading, unit]`.
#[derive(Clone, Copy)]
pub(super) struct ColumnHeader {
    key: &'static str,
    pub heading: &'static str,
    pub unit: Unit,
}

impl Serialize for ColumnHeader {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.key, self.heading, self.unit).serialize(serializer)
    }
}

/// How a column's numbers are shown.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// Words and counts.
    Plain,
    /// A share from 0 to 1, shown as a percentage.
    Percent,
    /// To three decimal places.
    Decimal,
    /// A share that a page draws as a bar.
    Bar,
}

/// A 95% confidence interval. It is stored as `[low, high]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f64; 2]", into = "[f64; 2]")]
pub struct Interval {
    /// The lower bound.
    pub low: f64,
    /// The upper bound.
    pub high: f64,
}

impl From<[f64; 2]> for Interval {
    fn from([low, high]: [f64; 2]) -> Self {
        Self { low, high }
    }
}

impl From<Interval> for [f64; 2] {
    fn from(interval: Interval) -> Self {
        [interval.low, interval.high]
    }
}

/// One row's value in one column.
pub enum Cell {
    /// There is no value.
    Missing,
    /// Words, or a count.
    Text(String),
    /// It is shown in the column's unit.
    Number(f64),
    /// A share, and the interval around it.
    Estimate(f64, Interval),
}

impl Cell {
    pub(super) fn text(&self, unit: Unit) -> String {
        match self {
            Self::Missing => "-".into(),
            Self::Text(text) => text.clone(),
            Self::Number(number) => match unit {
                Unit::Plain => number.to_string(),
                Unit::Percent | Unit::Bar => percent(*number),
                Unit::Decimal => format!("{number:.3}"),
            },
            Self::Estimate(share, Interval { low, high }) => {
                format!("{} ({:.0}-{:.0})", percent(*share), 100.0 * low, 100.0 * high)
            }
        }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<usize> for Cell {
    fn from(count: usize) -> Self {
        Self::Text(count.to_string())
    }
}

impl From<u64> for Cell {
    fn from(count: u64) -> Self {
        Self::Text(count.to_string())
    }
}

impl From<f64> for Cell {
    /// A number that is not finite, such as the mean of nothing, is missing. In JSON it is null.
    fn from(number: f64) -> Self {
        if number.is_finite() { Self::Number(number) } else { Self::Missing }
    }
}

impl From<Option<f64>> for Cell {
    fn from(number: Option<f64>) -> Self {
        number.map_or(Self::Missing, Self::from)
    }
}

/// Rows of one type, ready to be printed, stored or put in a page.
#[derive(Serialize)]
pub struct Table {
    /// Names it in JSON.
    pub name: &'static str,
    /// Names it for people.
    pub title: String,
    /// What it measures, and how.
    pub(super) note: &'static str,
    pub(super) columns: Vec<ColumnHeader>,
    /// Each row as a JSON object.
    pub rows: Vec<Value>,
    /// Whether it is left out of the terminal.
    pub(super) is_detail: bool,
    /// A page draws them above it.
    pub(super) plots: Vec<Plot>,
    /// A page draws them in its place.
    #[serde(skip)]
    pub(super) matrices: Vec<ConfusionMatrix>,
    /// By row, then column.
    #[serde(skip)]
    pub(super) cells: Vec<Vec<Cell>>,
}

impl Table {
    /// With the row type's own columns.
    pub fn new<'a, R: Row>(name: &'static str, rows: impl IntoIterator<Item = &'a R>) -> Self {
        Self::with_columns(name, R::COLUMNS, rows)
    }

    /// For rows that are shown with different columns in different places.
    pub(super) fn with_columns<'a, R: Row>(
        name: &'static str,
        columns: &[Column<R>],
        rows: impl IntoIterator<Item = &'a R>,
    ) -> Self {
        let mut objects = Vec::new();
        let mut cells = Vec::new();
        for row in rows {
            objects.push(json!(row));
            cells.push(columns.iter().map(|column| (column.cell)(row)).collect());
        }
        Self {
            name,
            title: String::new(),
            note: "",
            columns: columns.iter().map(|column| column.header).collect(),
            rows: objects,
            is_detail: false,
            plots: Vec::new(),
            matrices: Vec::new(),
            cells,
        }
    }

    /// Gives it a title.
    pub fn with_title(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    /// The headings and then each row, as plain text.
    pub fn text(&self) -> Vec<Vec<String>> {
        let mut lines = vec![self.columns.iter().map(|column| column.heading.into()).collect()];
        for row in &self.cells {
            lines.push(row.iter().zip(&self.columns).map(|(cell, column)| cell.text(column.unit)).collect());
        }
        lines
    }
}

/// A share as a percentage, to one decimal place.
pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize)]
    struct Example {
        kind: &'static str,
        share: f64,
        loss: f64,
    }

    impl Row for Example {
        const COLUMNS: &'static [Column<Self>] = &[
            Column::new("kind", "Kind", Unit::Plain, |row| row.kind.into()),
            Column::new("share", "Share", Unit::Percent, |row| row.share.into()),
            Column::new("loss", "Loss", Unit::Decimal, |row| row.loss.into()),
        ];
    }

    fn example() -> Table {
        Table::new("example", &[Example { kind: "blitz", share: f64::NAN, loss: 0.5 }]).with_title("Title")
    }

    #[test]
    fn people_get_each_cell_in_its_unit() {
        assert_eq!(example().text(), [["Kind", "Share", "Loss"], ["blitz", "-", "0.500"]]);
    }

    #[test]
    fn the_stored_form_keeps_its_keys_and_their_order() {
        let expected = json!({
            "name": "example",
            "title": "Title",
            "note": "",
            "columns": [["kind", "Kind", "plain"], ["share", "Share", "percent"], ["loss", "Loss", "decimal"]],
            "rows": [{"kind": "blitz", "share": null, "loss": 0.5}],
            "is_detail": false,
            "plots": [],
        });
        assert_eq!(serde_json::to_string(&example()).unwrap(), expected.to_string());
    }
}
