//! A report on standard output. As JSON each row of each table is a line; people get a summary.

use anyhow::Result;
use chessprint_analysis::report::{Report, Table};
use serde::Serialize;

use super::{output::Output, table::indented};

/// A row, after the name of its table.
#[derive(Serialize)]
struct JsonLine<'a> {
    table: &'a str,
    #[serde(flatten)]
    row: &'a serde_json::Value,
}

pub fn print(report: &Report, output: Output) -> Result<()> {
    match output {
        Output::Json => {
            for table in report.tables() {
                print_table(&table, output)?;
            }
        }
        Output::Words => {
            let summary = report.summary();
            for table in &summary.tables {
                print_table(table, output)?;
            }
            output.say_all(summary.conclusion)?;
        }
    }
    Ok(())
}

pub fn print_table(table: &Table, output: Output) -> Result<()> {
    for row in &table.rows {
        output.data(&JsonLine { table: table.name, row })?;
    }
    output.say(&format!("{}:", table.title))?;
    output.say_all(indented(table.text(), 1))
}
