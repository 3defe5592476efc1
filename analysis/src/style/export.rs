//! A gallery's vectors for other programs.

use std::{borrow::Cow, io::Write, path::Path, sync::Arc};

use anyhow::Result;
use arrow_array::{ArrayRef, Float32Array, RecordBatch};
use arrow_ipc::writer::FileWriter;
use chessprint_config::misuse;
use chessprint_store::file::AtomicFile;

use super::{
    gallery::Gallery,
    profile_file::{ProfileFile, fixed_size_lists},
};

/// Writes each player's name, games and vector, in the format that the extension names. Returns how many they are.
pub fn write(gallery: &Gallery, path: &Path) -> Result<usize> {
    let write_format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("arrow" | "feather") => write_arrow,
        Some("csv") => write_csv,
        _ => misuse!("{} must end in .arrow or .csv", path.display()),
    };
    let mut file = AtomicFile::create(path)?;
    write_format(gallery, &mut file)?;
    file.commit()?;
    Ok(gallery.players())
}

/// Each player's name, games and vector, a file of the gallery at a time.
pub fn record_batches(gallery: &Gallery) -> impl Iterator<Item = Result<RecordBatch>> {
    gallery.profile_files().map(|file| record_batch(file?, gallery.store.width))
}

fn write_arrow(gallery: &Gallery, out: &mut AtomicFile) -> Result<()> {
    let mut batches = record_batches(gallery);
    let Some(first) = batches.next().transpose()? else { return Ok(()) };
    let mut writer = FileWriter::try_new(out, &first.schema())?;
    writer.write(&first)?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    Ok(writer.finish()?)
}

fn record_batch(file: ProfileFile, width: usize) -> Result<RecordBatch> {
    let vectors = fixed_size_lists(Float32Array::from(file.vectors(file.rows())), width)?;
    let names: ArrayRef = Arc::new(file.names);
    let games: ArrayRef = Arc::new(file.games);
    Ok(RecordBatch::try_from_iter([("player", names), ("games", games), ("vector", vectors)])?)
}

fn write_csv(gallery: &Gallery, out: &mut AtomicFile) -> Result<()> {
    // Without a byte order mark Excel reads names in the system's code page.
    out.write_all("\u{feff}".as_bytes())?;
    // Names are always quoted, since a spreadsheet may take a semicolon or a tab for the end of a cell.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    let mut headings = vec!["player".to_owned(), "games".to_owned()];
    headings.extend((0..gallery.store.width).map(|axis| format!("v{axis}")));
    writer.write_record(headings)?;
    for file in gallery.profile_files() {
        let file = file?;
        for row in file.rows() {
            writer.serialize((
                escape_formula(file.names.value(row)),
                file.games.value(row),
                file.vector(row),
            ))?;
        }
    }
    Ok(writer.flush()?)
}

/// Puts an apostrophe before what a spreadsheet would run as a formula.
fn escape_formula(name: &str) -> Cow<'_, str> {
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{name}").into() } else { name.into() }
}
