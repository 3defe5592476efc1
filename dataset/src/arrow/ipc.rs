//! Arrow IPC files of one record batch, decoded without copying.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use arrow_array::{Array, RecordBatch};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::{
    Footer,
    convert::try_fb_to_schema,
    reader::{FileDecoder, read_footer_length},
    writer::FileWriter,
};
use chessprint_store::file;

/// `None` if the column is missing or of another type.
pub fn column<A: Array + Clone + 'static>(batch: &RecordBatch, name: &str) -> Option<A> {
    batch.column_by_name(name)?.as_any().downcast_ref().cloned()
}

/// Writes a whole file, and hands `out` back.
pub fn encode<W: Write>(batch: &RecordBatch, out: W) -> Result<W> {
    let mut writer = FileWriter::try_new(out, &batch.schema())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

/// A whole file, aligned so that [`decode`] copies none of its columns.
pub(super) fn read(path: &Path) -> Result<Buffer> {
    let mut file = File::open(path)?;
    let mut content = MutableBuffer::from_len_zeroed(file.metadata()?.len().try_into()?);
    file.read_exact(content.as_slice_mut())?;
    Ok(content.into())
}

/// The batch in a file that must have this checksum.
pub fn decode(buffer: Buffer, checksum: &str) -> Result<RecordBatch> {
    ensure!(file::checksum(&buffer) == checksum, "its checksum does not match");
    let footer = read_footer(&buffer)?;
    let schema = Arc::new(try_fb_to_schema(footer.schema().context("it has no schema")?)?);
    let block = footer.recordBatches().and_then(|blocks| blocks.iter().next()).context("it has no rows")?;
    let offset = block.offset() as usize;
    let length = (block.bodyLength() as usize).wrapping_add(block.metaDataLength() as usize);
    ensure!(offset.checked_add(length).is_some_and(|end| end <= buffer.len()), "its rows lie outside it");
    FileDecoder::new(schema, footer.version())
        .read_record_batch(block, &buffer.slice_with_length(offset, length))?
        .context("it has no rows")
}

/// A file ends with its footer, and then a trailer that gives the footer's length.
fn read_footer(file: &[u8]) -> Result<Footer<'_>> {
    let (body, trailer) = file.split_last_chunk().context("it has no footer")?;
    let start = body.len().checked_sub(read_footer_length(*trailer)?).context("it has no footer")?;
    arrow_ipc::root_as_footer(&body[start..]).map_err(|error| anyhow!("{error}"))
}
