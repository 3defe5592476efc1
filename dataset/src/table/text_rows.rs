//! Rows whose cells are all text, as in CSV and JSON.

use std::ops::Range;

use super::{field::Field, row::RowGame};
use crate::pgn::{RawGame, Rows};

/// The cells of some rows, back to back.
#[derive(Default)]
pub(crate) struct TextRows {
    text: Vec<u8>,
    cells: Vec<Cell>,
    /// Each row's part of `cells`.
    rows: Vec<Range<usize>>,
}

struct Cell {
    field: Field,
    bytes: Range<usize>,
}

impl TextRows {
    /// Adds a row. Cells without a field are left out.
    pub fn push(&mut self, fields: &[Option<Field>], cells: impl Iterator<Item = impl AsRef<[u8]>>) {
        let first_cell = self.cells.len();
        for (field, cell) in fields.iter().zip(cells) {
            let Some(field) = *field else { continue };
            let start = self.text.len();
            self.text.extend_from_slice(cell.as_ref());
            self.cells.push(Cell { field, bytes: start..self.text.len() });
        }
        self.rows.push(first_cell..self.cells.len());
    }

    /// About the memory that the rows take.
    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.cells[..])
    }
}

impl Rows for TextRows {
    fn row_count(&self) -> usize {
        self.rows.len()
    }

    fn read<'a>(&'a self, first_row: usize, games: &mut [RawGame<'a>]) {
        for (cells, game) in self.rows[first_row..].iter().zip(games) {
            let mut game = RowGame::new(game);
            for cell in &self.cells[cells.clone()] {
                game.set_text(cell.field, &self.text[cell.bytes.clone()]);
            }
            game.finish();
        }
    }
}
