//! The form of a report that is a headline and a list of tables, as those of moves and of outcomes are.

use chessprint_store::StepRecord;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    chart::{self, LineChart, Scale, Series, Stroke},
    html,
    parts::{EvaluationInfo, Summary},
    plot::Plot,
    portrait::Portrait,
    table::Table,
};

/// `report.json`, for those tasks.
#[derive(Serialize)]
pub struct TabularReport {
    pub title: &'static str,
    #[serde(flatten)]
    pub info: EvaluationInfo,
    /// The main result, in a sentence or two.
    pub headline: String,
    pub key_figures: Vec<KeyFigure>,
    /// In the order of the page.
    pub tables: Vec<Table>,
}

/// One of the few figures by which runs are compared. It is stored as `[name, share]`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "(String, f64)", into = "(String, f64)")]
pub struct KeyFigure {
    pub name: String,
    pub share: f64,
}

impl From<(String, f64)> for KeyFigure {
    fn from((name, share): (String, f64)) -> Self {
        Self { name, share }
    }
}

impl From<KeyFigure> for (String, f64) {
    fn from(figure: KeyFigure) -> Self {
        (figure.name, figure.share)
    }
}

impl TabularReport {
    pub fn summary(mut self) -> Summary {
        self.tables.retain(|table| !table.is_detail);
        Summary { tables: self.tables, conclusion: Some(self.headline) }
    }

    /// With a `portrait`, the page is about its player first.
    pub fn page(&self, portrait: Option<&Portrait>, steps: &[StepRecord]) -> String {
        let note = "Validation is on fixed batches of games that are not trained on, with nothing hidden from the network.";
        let body = html! {
            @if let Some(portrait) = portrait {
                (portrait.sections())
                h1.part { "How well the engine predicts them" }
            }
            (html::provenance(&self.info))
            p.headline { (self.headline) }
            @for table in &self.tables { (section(table)) }
            (html::training_curves(steps, note))
        };
        html::page(portrait.map_or(self.title, Portrait::title), &body)
    }
}

fn section(table: &Table) -> Markup {
    html! {
        h2 { (table.title) }
        p { (table.note) }
        div.pair { @for plot in &table.plots { (draw(plot)) } }
        @if !table.matrices.is_empty() {
            div.boards { @for matrix in &table.matrices { (matrix.draw()) } }
        } @else if table.is_detail && !table.plots.is_empty() {
            details { summary.note { "In figures" } (html::table(table)) }
        } @else {
            (html::table(table))
        }
    }
}

fn draw(plot: &Plot) -> Markup {
    let strokes = [Stroke::Model, Stroke::Second, Stroke::Third].into_iter().cycle();
    let mut series = Vec::new();
    for (line, stroke) in plot.series.iter().zip(strokes) {
        series.push(Series::new(&line.name, stroke, line.points.iter().copied()));
    }
    if plot.is_x_share {
        series.push(chart::diagonal());
    }
    let x_scale = if plot.is_x_share { Scale::Percent } else { Scale::Linear };
    LineChart { title: &plot.title, x_label: plot.x_label, x_scale, y_scale: Scale::Percent, series }.draw()
}
