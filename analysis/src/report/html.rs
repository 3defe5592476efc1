//! The pieces that pages share. A page needs no other file.

use chessprint_store::{Provenance, StepRecord};
use chessprint_telemetry::{counted, printable};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    chart::{LineChart, Scale, Series, Stroke},
    parts::EvaluationInfo,
    plot::Point,
    table::{Cell, Interval, Table, Unit, percent},
};

const STYLE_SHEET: PreEscaped<&str> = PreEscaped(include_str!("page.css"));
/// A training curve is averaged down to about this many points.
const CURVE_POINTS: usize = 60;
/// The most sources that a page names.
const MAX_SOURCES: usize = 12;

/// A whole document.
pub fn page(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "chessprint: " (title.to_lowercase()) }
            style { (STYLE_SHEET) }
            h1 { (title) }
            (body)
        }
    };
    document(page)
}

/// The text of an HTML or SVG file. maud escapes markup in users' text, and this the characters that no such file may
/// hold.
pub fn document(markup: Markup) -> String {
    let text = markup.into_string();
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// A line that says which model, dataset and program a page comes from.
pub(super) fn provenance(EvaluationInfo { step, sources, fingerprint, vectors }: &EvaluationInfo) -> Markup {
    let named = &sources[..sources.len().min(MAX_SOURCES)];
    html! {
        p.note {
            @match vectors {
                Some(file) => { "The vectors in " (file) }
                None => { "The model after " (counted(*step, "step")) }
            }
            ", on " (named.join(", "))
            @if sources.len() > MAX_SOURCES { " and " (sources.len() - MAX_SOURCES) " more" }
            " (dataset " (fingerprint) "). Written by " (Provenance::current()) "."
        }
    }
}

/// A table's headings and rows, without its title, note and plots.
pub(super) fn table(table: &Table) -> Markup {
    html! {
        table {
            tr {
                @for column in &table.columns {
                    @if column.unit == Unit::Bar { th.bar {} } @else { th { (column.heading) } }
                }
            }
            @for row in &table.cells {
                tr { @for (cell, column) in row.iter().zip(&table.columns) { (table_cell(cell, column.unit)) } }
            }
        }
    }
}

fn table_cell(cell: &Cell, unit: Unit) -> Markup {
    match cell {
        Cell::Missing => html! { td { "–" } },
        Cell::Number(share) if unit == Unit::Bar => html! {
            td.bar { div style={ "width:" (percent(*share)) } {} }
        },
        Cell::Estimate(share, Interval { low, high }) => html! {
            td { (percent(*share)) " " small { (format!("{:.0}–{:.0}", 100.0 * low, 100.0 * high)) } }
        },
        Cell::Text(_) | Cell::Number(_) => html! { td { (cell.text(unit)) } },
    }
}

/// The section with the loss and the accuracy at each step.
pub(super) fn training_curves(steps: &[StepRecord], note: &str) -> Markup {
    let loss = LineChart {
        title: "Loss",
        x_label: "step",
        x_scale: Scale::Linear,
        y_scale: Scale::Linear,
        series: vec![
            training_series(steps, |record| record.loss),
            validation_series(steps, |record| record.validation_loss),
        ],
    };
    let accuracy = LineChart {
        title: "Accuracy",
        x_label: "step",
        x_scale: Scale::Linear,
        y_scale: Scale::Percent,
        series: vec![
            training_series(steps, |record| record.accuracy),
            validation_series(steps, |record| record.validation_accuracy),
        ],
    };
    html! {
        h2 { "Training" }
        p { (note) }
        div.pair { (loss.draw()) (accuracy.draw()) }
    }
}

fn training_series(steps: &[StepRecord], metric: fn(&StepRecord) -> f32) -> Series<'static> {
    let steps_per_point = steps.len().div_ceil(CURVE_POINTS).max(1);
    let means = steps.chunks(steps_per_point).map(|chunk| Point {
        x: chunk[chunk.len() / 2].step as f64,
        y: f64::from(chunk.iter().map(metric).sum::<f32>()) / chunk.len() as f64,
    });
    Series::new("training", Stroke::Model, means)
}

fn validation_series(steps: &[StepRecord], metric: fn(&StepRecord) -> Option<f32>) -> Series<'static> {
    let points =
        steps.iter().filter_map(|record| Some(Point { x: record.step as f64, y: metric(record)?.into() }));
    Series::new("validation", Stroke::Second, points)
}

impl EvaluationInfo {
    /// The text of its `page`, with other names for its sources.
    pub fn with_sources_in(&self, page: &str, sources: &[String]) -> String {
        let as_written = |sources: &[String]| {
            document(html! { ", on " (sources[..sources.len().min(MAX_SOURCES)].join(", ")) })
        };
        page.replacen(&as_written(&self.sources), &as_written(sources), 1)
    }
}
