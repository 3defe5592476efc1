//! Arrow IPC files of one record batch, read without copying.

use std::{fs::File, io::Write, path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use arrow_array::{Array, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::{
    Footer,
    convert::try_fb_to_schema,
    reader::{FileDecoder, read_footer_length},
    writer::FileWriter,
};
use bytes::Bytes;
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

/// Maps one of the program's own files into memory.
pub fn map(path: &Path) -> Result<Bytes> {
    #[allow(unsafe_code)]
    // SAFETY: such files are replaced by renaming and never changed in place.
    let map = unsafe { memmap2::Mmap::map(&File::open(path)?)? };
    Ok(Bytes::from_owner(map))
}

/// The batch in a file that must have this checksum.
pub fn decode(bytes: Bytes, checksum: &str) -> Result<RecordBatch> {
    ensure!(file::checksum(&bytes) == checksum, "its checksum does not match");
    let buffer = Buffer::from(bytes);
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
