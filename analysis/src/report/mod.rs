//! Pages that need nothing but themselves: each task's `report.html`, and the chart of a game.

mod chart;
mod curve;
mod identification;
mod tables;

use chessprint_store::{Provenance, StepRecord};
use chessprint_telemetry::counted;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::chart::{Scale, Series};
pub use self::{
    curve::{curves_as_page, curves_as_svg},
    identification::identification,
    tables::findings,
};

const STYLE: PreEscaped<&str> = PreEscaped(include_str!("style.css"));
/// A training curve is averaged down to about this many points.
const POINTS: usize = 60;
/// The sources that are named.
const SOURCES: usize = 12;

fn page(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "chessprint: " (title.to_lowercase()) }
            style { (STYLE) }
            h1 { (title) }
            (body)
        }
    };
    page.into_string()
}

fn provenance(step: u64, sources: &[String], fingerprint: &str) -> Markup {
    html! {
        p.note {
            "The model after " (counted(step, "step")) ", on " (sources[..sources.len().min(SOURCES)].join(", "))
            @if sources.len() > SOURCES { " and " (sources.len() - SOURCES) " more" }
            " (dataset " (fingerprint) "). Written by " (Provenance::current()) "."
        }
    }
}

fn training(steps: &[StepRecord], note: &str) -> Markup {
    let curves = |trained: fn(&StepRecord) -> f32, validated: fn(&StepRecord) -> Option<f32>| {
        let mean = |steps: &[StepRecord]| {
            [
                steps[steps.len() / 2].step as f64,
                f64::from(steps.iter().map(trained).sum::<f32>()) / steps.len() as f64,
            ]
        };
        let validations =
            steps.iter().filter_map(|record| Some([record.step as f64, validated(record)?.into()]));
        [
            Series::new("training", "model", steps.chunks(steps.len().div_ceil(POINTS).max(1)).map(mean)),
            Series::new("validation", "second", validations),
        ]
    };
    let (losses, accuracies) = (
        curves(|record| record.loss, |record| record.validation_loss),
        curves(|record| record.accuracy, |record| record.validation_accuracy),
    );
    html! {
        h2 { "Training" }
        p { (note) }
        div.pair {
            (chart::lines("Loss", ("step", Scale::Linear), Scale::Linear, &losses))
            (chart::lines("Accuracy", ("step", Scale::Linear), Scale::Percent, &accuracies))
        }
    }
}
