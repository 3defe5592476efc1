//! The terminal's one table.

use chessprint_telemetry::printable;
use comfy_table::{CellAlignment, Table, presets::NOTHING};

/// Rows as lines, with the first `text_columns` aligned to the left and the others to the right.
pub fn aligned<Cell: AsRef<str>>(
    rows: impl IntoIterator<Item = impl IntoIterator<Item = Cell>>,
    text_columns: usize,
) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(NOTHING);
    for row in rows {
        // A user's text must not break its line.
        let cells: Vec<_> = row.into_iter().map(|cell| printable(cell.as_ref()).into_owned()).collect();
        table.add_row(cells);
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        let gap = if index == 0 { 0 } else { 2 };
        column.set_padding((gap, 0));
        column.set_cell_alignment(if index < text_columns {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.lines().map(|line| line.trim_end().into()).collect()
}

/// The same, under a heading that is not part of the table.
pub fn indented<Cell: AsRef<str>>(
    rows: impl IntoIterator<Item = impl IntoIterator<Item = Cell>>,
    text_columns: usize,
) -> Vec<String> {
    aligned(rows, text_columns).into_iter().map(|line| format!("  {line}")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_line_up_on_screen_and_a_row_stays_one_line() {
        assert_eq!(
            super::aligned([["name", "games"], ["棋手甲", "7"]], 1),
            ["name    games", "棋手甲      7"]
        );
        assert_eq!(super::aligned([["two\nlines", "1"]], 1).len(), 1);
    }
}
