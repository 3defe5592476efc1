//! The report on a model of moves or of outcomes.

use chessprint_store::StepRecord;
use maud::{Markup, html};

use super::{
    chart::{self, Scale, Series},
    page, provenance, training,
};
use crate::findings::{Findings, Plot, Table};

/// The page for what was found of the run with these steps.
pub fn findings(findings: &Findings, steps: &[StepRecord]) -> String {
    let note = "Validation is on fixed batches of games that are not trained on, with nothing hidden from the network.";
    let body = html! {
        (provenance(findings.step, &findings.sources, &findings.fingerprint))
        p.headline { (findings.headline) }
        @for table in &findings.tables { (section(table)) }
        (training(steps, note))
    };
    page(&findings.title, &body)
}

fn section(table: &Table) -> Markup {
    let cells = table.cells();
    let figures = html! {
        table {
            tr { @for heading in &cells[0] { th { (heading) } } }
            @for row in &cells[1..] { tr { @for cell in row { td { (cell) } } } }
        }
    };
    html! {
        h2 { (table.title) }
        p { (table.note) }
        div.pair { @for one in &table.plots { (plot(one)) } }
        @if table.is_detail && !table.plots.is_empty() { details { summary.note { "In figures" } (figures) } } @else { (figures) }
    }
}

fn plot(Plot { title, across, is_square, series }: &Plot) -> Markup {
    let classes = ["model", "second", "third"].into_iter().cycle();
    let series = series
        .iter()
        .zip(classes)
        .map(|((name, points), class)| Series::new(name, class, points.iter().copied()));
    let diagonal = is_square.then(|| Series::new("perfect", "baseline", [[0.0; 2], [1.0; 2]]));
    let scale = if *is_square { Scale::Percent } else { Scale::Linear };
    chart::lines(title, (across, scale), Scale::Percent, &series.chain(diagonal).collect::<Vec<_>>())
}
