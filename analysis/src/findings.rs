//! What an evaluation of moves or of outcomes has found, in one form for the terminal, JSON and the report.

use chessprint_dataset::Dataset;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// `report.json`, for those two tasks.
#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    /// Of the report.
    pub title: String,
    /// The steps that the model was trained for.
    pub step: u64,
    /// The names of the dataset's sources.
    pub sources: Vec<String>,
    /// The dataset's.
    pub fingerprint: String,
    /// The main result, in a sentence or two.
    pub headline: String,
    /// The few figures by which runs are compared, each with its name.
    pub key_figures: Vec<(String, f64)>,
    /// In the order of the report.
    pub tables: Vec<Table>,
}

impl Findings {
    pub(crate) fn on(title: &str, step: u64, dataset: &Dataset) -> Self {
        let (sources, fingerprint) = (dataset.sources().into(), dataset.fingerprint().into());
        Self { title: title.into(), step, sources, fingerprint, ..Self::default() }
    }
}

/// How a column's values are shown.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// Words and counts.
    Plain,
    /// A share.
    Percent,
    /// To three places.
    Decimal,
}

/// One table of figures.
#[derive(Default, Serialize, Deserialize)]
pub struct Table {
    /// In JSON.
    pub name: String,
    /// For people.
    pub title: String,
    /// What it measures, and how.
    pub note: String,
    /// The key, the heading and the unit of each.
    pub columns: Vec<(String, String, Unit)>,
    /// Objects with those keys.
    pub rows: Vec<Value>,
    /// Whether people see it only in the report.
    pub is_detail: bool,
    /// Drawn above it.
    pub plots: Vec<Plot>,
}

/// Shares against a number.
#[derive(Serialize, Deserialize)]
pub struct Plot {
    /// Of the shares.
    pub title: String,
    /// What the number is.
    pub across: String,
    /// Whether it too is a share. The plot then has a diagonal.
    pub is_square: bool,
    /// Each with its name.
    pub series: Vec<(String, Vec<[f64; 2]>)>,
}

impl Table {
    /// With no rows yet.
    pub fn new(name: &str, title: &str, note: &str, columns: &[(&str, &str, Unit)]) -> Self {
        let columns =
            columns.iter().map(|&(key, heading, unit)| (key.into(), heading.into(), unit)).collect();
        Self { name: name.into(), title: title.into(), note: note.into(), columns, ..Self::default() }
    }

    /// Adds a row from an array with a value for each column.
    pub fn push(&mut self, values: Value) {
        let keys = self.columns.iter().map(|(key, ..)| key.clone());
        self.rows.push(keys.zip(values.as_array().into_iter().flatten().cloned()).collect());
    }

    /// The headings and then each row, as people read them.
    pub fn cells(&self) -> Vec<Vec<String>> {
        let cell = |value: &Value, unit| match (value, value.as_f64(), unit) {
            (Value::Null, ..) => "-".into(),
            (Value::String(text), ..) => text.replace('_', " "),
            (_, Some(share), Unit::Percent) => percent(share),
            (_, Some(number), Unit::Decimal) => format!("{number:.3}"),
            _ => value.to_string(),
        };
        let rows = self
            .rows
            .iter()
            .map(|row| self.columns.iter().map(|(key, _, unit)| cell(&row[key], *unit)).collect());
        [self.columns.iter().map(|(_, heading, _)| heading.clone()).collect()]
            .into_iter()
            .chain(rows)
            .collect()
    }
}

/// A share, to a tenth of a point.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
