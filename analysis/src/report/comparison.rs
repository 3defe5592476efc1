//! What `compare` takes from a stored report.

use std::collections::BTreeMap;

use anyhow::Result;
use chessprint_config::{Condition, Task};
use chessprint_store::{Location, file};
use chessprint_telemetry::counted;
use serde::{Deserialize, Serialize};

use super::{
    style::{AccuracyRow, P_AT_1, StyleReport},
    table::percent,
    tabular::KeyFigure,
};

/// The figures by which one run is compared with others. The default is that of a run with no report.
#[derive(Default, Serialize)]
pub struct ComparedFigures {
    /// The steps that the measured model was trained for.
    #[serde(skip)]
    pub step: u64,
    /// For style: by size of query and by condition, for the group to quote.
    figures: Vec<AccuracyRow>,
    /// For moves and outcomes: shares, by name.
    key_figures: BTreeMap<String, f64>,
}

/// One run's entry in one line of a comparison.
pub struct LabelledCell {
    /// Names the line.
    pub label: String,
    /// As people read it.
    pub text: String,
}

impl LabelledCell {
    /// From any kinds of string.
    pub fn new(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self { label: label.into(), text: text.into() }
    }
}

/// The part of a stored `TabularReport` that is needed.
#[derive(Deserialize)]
struct StoredKeyFigures {
    step: u64,
    key_figures: Vec<KeyFigure>,
}

impl ComparedFigures {
    /// From the `report.json` of a run of `task`.
    pub fn read(task: Task, location: &Location) -> Result<Self> {
        match task {
            Task::Style => {
                let report: StyleReport = file::read_json(location)?;
                let figures = report.by_size_and_condition().into_iter().cloned().collect();
                Ok(Self { step: report.info.step, figures, ..Self::default() })
            }
            Task::Moves | Task::Outcome => {
                let stored: StoredKeyFigures = file::read_json(location)?;
                let key_figures =
                    stored.key_figures.into_iter().map(|figure| (figure.name, figure.share)).collect();
                Ok(Self { step: stored.step, key_figures, ..Self::default() })
            }
        }
    }

    /// Each figure from 0 to 1, by the label of its cell.
    pub fn shares(&self) -> BTreeMap<String, f64> {
        let mut shares = self.key_figures.clone();
        shares.extend(self.figures.iter().map(|row| (label_of(row), row.p_at_1)));
        shares
    }

    /// The figures as text.
    pub fn cells(&self) -> Vec<LabelledCell> {
        let mut cells = Vec::new();
        if let Some(row) = self.figures.first() {
            cells.push(LabelledCell::new("candidates", row.candidates.to_string()));
        }
        for row in &self.figures {
            cells.push(LabelledCell::new(label_of(row), P_AT_1.text(row)));
        }
        for (name, &share) in &self.key_figures {
            cells.push(LabelledCell::new(name, percent(share)));
        }
        cells
    }
}

fn label_of(row: &AccuracyRow) -> String {
    let label = format!("P@1 ({}), {}", row.group.describe(), counted(row.query_games, "game"));
    if row.condition == Condition::Unchanged {
        label
    } else {
        format!("{label}, {}", row.condition.describe())
    }
}
