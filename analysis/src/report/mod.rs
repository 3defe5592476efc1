//! The result of an evaluation, and its forms: terminal text, JSON Lines, `report.json` and `report.html`.
//!
//! A task's report holds typed rows. Each kind of row lists its columns through [`Row`], and a [`Table`] made from
//! such rows gives every form. Nothing here measures anything.

mod board;
mod chart;
mod comparison;
mod confusion;
pub(crate) mod html;
pub mod moves;
pub mod outcome;
mod parts;
mod plot;
pub mod portrait;
pub mod style;
mod style_page;
mod table;
mod tabular;

use anyhow::Result;
use chessprint_dataset::Forgotten;
use chessprint_store::{StepRecord, file};

pub(crate) use self::plot::{Plot, PlotSeries, Point};
pub use self::{
    comparison::{ComparedFigures, LabelledCell},
    parts::{EvaluationInfo, Group, Summary},
    table::{Cell, Column, Interval, Row, Table, Unit},
};
use self::{moves::MovesReport, outcome::OutcomeReport, style::StyleReport};

/// Every figure of an evaluation.
pub enum Report {
    /// Identifying players.
    Style(StyleReport),
    /// Predicting moves.
    Moves(MovesReport),
    /// Forecasting outcomes.
    Outcome(OutcomeReport),
}

impl Report {
    /// Every table, with all its rows.
    pub fn tables(&self) -> Vec<Table> {
        match self {
            Self::Style(report) => report.tables(),
            Self::Moves(report) => report.tabular().tables,
            Self::Outcome(report) => report.tabular().tables,
        }
    }

    /// The part that is shown in a terminal.
    pub fn summary(&self) -> Summary {
        match self {
            Self::Style(report) => report.summary(),
            Self::Moves(report) => report.tabular().summary(),
            Self::Outcome(report) => report.tabular().summary(),
        }
    }

    /// Takes the forgotten off the map, and out of the names of the sources. Returns whether it named any of them.
    pub fn forget(&mut self, forgotten: &Forgotten) -> bool {
        match self {
            Self::Style(report) => {
                let points = report.map.len();
                report.map.retain(|point| !forgotten.contains(&point.player));
                forgotten.hide_in(&mut report.info.sources) || report.map.len() < points
            }
            Self::Moves(report) => forgotten.hide_in(&mut report.info.sources),
            Self::Outcome(report) => forgotten.hide_in(&mut report.info.sources),
        }
    }

    /// The text of `report.json`.
    pub fn to_json(&self) -> Result<String> {
        match self {
            Self::Style(report) => file::to_json(report),
            Self::Moves(report) => file::to_json(&report.tabular()),
            Self::Outcome(report) => file::to_json(&report.tabular()),
        }
    }

    /// The text of `report.html`, which needs no other file. `steps` gives its training curves.
    pub fn to_html(&self, steps: &[StepRecord]) -> String {
        match self {
            Self::Style(report) => style_page::page(report, steps),
            Self::Moves(report) => report.tabular().page(report.portrait.as_deref(), steps),
            Self::Outcome(report) => report.tabular().page(None, steps),
        }
    }
}
