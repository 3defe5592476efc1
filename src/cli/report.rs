//! An evaluation on standard output. As JSON every figure is a line; people get the main ones.

use anyhow::Result;
use chessprint_analysis::{
    evaluation::{Evaluation, Figure},
    findings::{Table, percent},
};
use chessprint_config::Condition;
use chessprint_telemetry::counted;
use serde::Serialize;

use super::{output::Output, table::indented};
use crate::jobs::evaluate::Report;

#[derive(Serialize)]
struct Row<'a, T> {
    table: &'a str,
    #[serde(flatten)]
    content: &'a T,
}

pub fn print(report: &Report, output: Output) -> Result<()> {
    match report {
        Report::Style(evaluation) => print_identification(evaluation, output),
        Report::Moves(findings) | Report::Outcome(findings) => {
            for table in &findings.tables {
                print_table(table, output)?;
            }
            output.say(&findings.headline)
        }
    }
}

fn print_identification(evaluation: &Evaluation, output: Output) -> Result<()> {
    let Evaluation { quoted, everyone, query_games, conditions, .. } = evaluation;
    rows(output, "everyone", everyone)?;
    rows(output, "query_games", query_games)?;
    rows(output, "conditions", conditions)?;
    rows(output, "open_set", &evaluation.open_set)?;
    rows(output, "pools", &evaluation.pools)?;
    rows(output, "reliability", &evaluation.reliability)?;
    rows(output, "probes", evaluation.probes.as_slice())?;

    let Some(first) = everyone.first() else { return Ok(()) };
    let headings =
        |name: &str| [name, "queries", "P@1 (95% interval)", "P@5", "baseline P@1"].map(String::from);
    output.say(&format!(
        "Identification among {} from {} (chance is {:.2}%):",
        counted(first.candidates, "player"),
        counted(first.query_games, "game"),
        100.0 / first.candidates as f64
    ))?;
    let mut table = vec![headings("players")];
    table.extend(everyone.iter().map(|figure| cells(figure.group.describe(), figure)));
    output.say_all(indented(table, 1))?;

    let pool = counted(query_games.first().map_or(0, |figure| figure.candidates), "player");
    output.say(&format!(
        "By size of query and by condition, among {pool} (asked for: {}):",
        quoted.describe()
    ))?;
    let mut table = vec![headings("query")];
    for figure in query_games.iter().filter(|figure| figure.group == *quoted) {
        table.push(cells(&counted(figure.query_games, "game"), figure));
    }
    for figure in
        conditions.iter().filter(|figure| figure.group == *quoted && figure.condition != Condition::Unchanged)
    {
        table.push(cells(figure.condition.describe(), figure));
    }
    output.say_all(indented(table, 1))?;
    if let Some(open_set) =
        evaluation.open_set.iter().find(|open_set| open_set.query_games == first.query_games)
    {
        output.say(&format!(
            "\"Is this the same person?\" has an equal error rate of {}.",
            percent(open_set.equal_error_rate)
        ))?;
    }
    Ok(())
}

fn rows<T: Serialize>(output: Output, table: &str, rows: &[T]) -> Result<()> {
    for content in rows {
        output.data(&Row { table, content })?;
    }
    Ok(())
}

fn cells(name: &str, figure: &Figure) -> [String; 5] {
    [
        name.into(),
        figure.queries.to_string(),
        with_interval(figure),
        percent(figure.p_at_5),
        percent(figure.baseline_p_at_1),
    ]
}

/// P@1.
pub fn with_interval(figure: &Figure) -> String {
    let [low, high] = figure.p_at_1_interval.map(|bound| 100.0 * bound);
    format!("{:.1}% ({low:.0}-{high:.0})", 100.0 * figure.p_at_1)
}

pub fn print_table(table: &Table, output: Output) -> Result<()> {
    rows(output, &table.name, &table.rows)?;
    if !table.is_detail {
        output.say(&format!("{}:", table.title))?;
        output.say_all(indented(table.cells(), 1))?;
    }
    Ok(())
}
