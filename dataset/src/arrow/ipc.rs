//! Arrow IPC files of one record batch, read without copying.

use std::{fs::File, io::Write, path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use arrow_array::{Array, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::{convert::try_fb_to_schema, reader::FileDecoder, writer::FileWriter};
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
    let (body, trailer) = buffer.split_last_chunk().context("it has no footer")?;
    let footer = body
        .len()
        .checked_sub(arrow_ipc::reader::read_footer_length(*trailer)?)
        .context("it has no footer")?;
    let footer = arrow_ipc::root_as_footer(&body[footer..]).map_err(|error| anyhow!("{error}"))?;
    let schema = Arc::new(try_fb_to_schema(footer.schema().context("it has no schema")?)?);
    let block = footer.recordBatches().and_then(|blocks| blocks.iter().next()).context("it has no rows")?;
    let (offset, length) = (
        block.offset() as usize,
        (block.bodyLength() as usize).wrapping_add(block.metaDataLength() as usize),
    );
    ensure!(offset.checked_add(length).is_some_and(|end| end <= buffer.len()), "its rows lie outside it");
    FileDecoder::new(schema, footer.version())
        .read_record_batch(block, &buffer.slice_with_length(offset, length))?
        .context("it has no rows")
}
