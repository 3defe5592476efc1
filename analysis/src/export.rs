//! A gallery's vectors for other programs.

use std::{borrow::Cow, io::Write, path::Path, sync::Arc};

use anyhow::Result;
use arrow_array::{ArrayRef, Float32Array, RecordBatch};
use arrow_ipc::writer::FileWriter;
use chessprint_config::misuse;
use chessprint_store::file::AtomicFile;

use crate::{Gallery, sheet::rows_of};

/// Writes each player's name, games and vector, in the format that the extension names. Returns how many they are.
pub fn write(gallery: &Gallery, path: &Path) -> Result<usize> {
    let format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("arrow" | "feather") => arrow,
        Some("csv") => csv,
        _ => misuse!("{} must end in .arrow or .csv", path.display()),
    };
    let mut file = AtomicFile::create(path)?;
    format(gallery, &mut file)?;
    file.commit().map(|()| gallery.players())
}

fn arrow(gallery: &Gallery, out: &mut AtomicFile) -> Result<()> {
    let mut batches = gallery.sheets().map(|sheet| {
        let sheet = sheet?;
        let vectors = rows_of(Float32Array::from(sheet.vectors(sheet.rows())), gallery.binder.width)?;
        let names: ArrayRef = Arc::new(sheet.names);
        anyhow::Ok(RecordBatch::try_from_iter([
            ("player", names),
            ("games", Arc::new(sheet.games)),
            ("vector", vectors),
        ])?)
    });
    let Some(first) = batches.next().transpose()? else { return Ok(()) };
    let mut writer = FileWriter::try_new(out, &first.schema())?;
    for batch in [Ok(first)].into_iter().chain(batches) {
        writer.write(&batch?)?;
    }
    Ok(writer.finish()?)
}

fn csv(gallery: &Gallery, out: &mut AtomicFile) -> Result<()> {
    // Without this mark Excel reads names in the system's code page.
    out.write_all("\u{feff}".as_bytes())?;
    // Names are always quoted, since a spreadsheet may take a semicolon or a tab for the end of a cell.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    let axes = (0..gallery.binder.width).map(|axis| format!("v{axis}"));
    writer.write_record(["player".into(), "games".into()].into_iter().chain(axes))?;
    for sheet in gallery.sheets() {
        let sheet = sheet?;
        for row in sheet.rows() {
            writer.serialize((
                inert(sheet.names.value(row)),
                sheet.games.value(row),
                sheet.vectors(row..row + 1),
            ))?;
        }
    }
    Ok(writer.flush()?)
}

/// Puts an apostrophe before what a spreadsheet would run as a formula.
fn inert(name: &str) -> Cow<'_, str> {
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{name}").into() } else { name.into() }
}
