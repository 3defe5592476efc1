//! An evaluation on standard output. As JSON every figure is a line; people get the main ones.

use anyhow::Result;
use chessprint_analysis::{
    evaluation::{Evaluation, Figure, OpenSet},
    findings::{Findings, Table},
};
use chessprint_store::settings::Condition;
use chessprint_telemetry::counted;
use serde::Serialize;

use crate::output::Output;

#[derive(Serialize)]
struct Row<'a, T> {
    table: &'a str,
    #[serde(flatten)]
    content: &'a T,
}

pub fn print(evaluation: &Evaluation, output: Output) -> Result<()> {
    let Evaluation { quoted, everyone, query_games, conditions, .. } = evaluation;
    if let Some(first) = everyone.first() {
        let (players, games) = (counted(first.candidates, "player"), counted(first.query_games, "game"));
        output.say(&format!(
            "Identification among {players} from {games} (chance is {:.2}%):",
            100.0 / first.candidates as f64
        ))?;
        output.say(&format!(
            "  {:<28}{:>8}{:>19}{:>8}{:>14}",
            "players", "queries", "P@1 (95% interval)", "P@5", "baseline P@1"
        ))?;
    }
    table(output, "everyone", everyone, |figure| Some(line(figure.group.describe(), figure)))?;

    let pool = counted(query_games.first().map_or(0, |figure| figure.candidates), "player");
    output.say(&format!(
        "By size of query and by condition, among {pool} (asked for: {}):",
        quoted.describe()
    ))?;
    table(output, "query_games", query_games, |figure| {
        (figure.group == *quoted).then(|| line(&counted(figure.query_games, "game"), figure))
    })?;
    table(output, "conditions", conditions, |figure| {
        (figure.group == *quoted && figure.condition != Condition::Unchanged)
            .then(|| line(figure.condition.describe(), figure))
    })?;
    table(output, "open_set", &evaluation.open_set, |&OpenSet { query_games, equal_error_rate, .. }| {
        let is_largest = everyone.first().is_some_and(|figure| figure.query_games == query_games);
        is_largest.then(|| {
            format!(
                "\"Is this the same person?\" has an equal error rate of {:.1}%.",
                100.0 * equal_error_rate
            )
        })
    })?;
    table(output, "pools", &evaluation.pools, |_| None)?;
    table(output, "reliability", &evaluation.reliability, |_| None)?;
    table(output, "probes", evaluation.probes.as_slice(), |_| None)
}

fn table<T: Serialize>(
    output: Output,
    table: &str,
    rows: &[T],
    words: impl Fn(&T) -> Option<String>,
) -> Result<()> {
    rows.iter().try_for_each(|content| output.result(&Row { table, content }, || words(content)))
}

fn line(name: &str, figure: &Figure) -> String {
    let (fifth, baseline) = (100.0 * figure.p_at_5, 100.0 * figure.baseline_p_at_1);
    format!("  {name:<28}{:>8}{:>19}{fifth:>7.1}%{baseline:>13.1}%", figure.queries, with_interval(figure))
}

/// P@1.
pub fn with_interval(figure: &Figure) -> String {
    let [low, high] = figure.p_at_1_interval.map(|bound| 100.0 * bound);
    format!("{:.1}% ({low:.0}-{high:.0})", 100.0 * figure.p_at_1)
}

/// The same for moves and outcomes.
pub fn print_findings(findings: &Findings, output: Output) -> Result<()> {
    findings.tables.iter().try_for_each(|table| print_table(table, output))?;
    output.say(&findings.headline)
}

pub fn print_table(found: &Table, output: Output) -> Result<()> {
    table(output, &found.name, &found.rows, |_| None)?;
    if !found.is_detail {
        output.say(&format!("{}:", found.title))?;
        aligned(&found.cells()).iter().try_for_each(|line| output.say(&format!("  {line}")))?;
    }
    Ok(())
}

/// The first column to the left, and the others to the right.
pub fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let cell = |(column, cell)| match column {
        0 => format!("{cell:<0$}", width(0)),
        _ => format!("  {cell:>0$}", width(column)),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect()).collect()
}
