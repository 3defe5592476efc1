//! Arrow IPC files, decoded without copying.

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
    Block, Footer,
    convert::try_fb_to_schema,
    reader::{FileDecoder, read_footer_length},
    writer::FileWriter,
};
use chessprint_store::file;

use crate::read::decoded;

const MAGIC: &[u8] = b"ARROW1";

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
    decode_all(&buffer)?.into_iter().next().context("it has no rows")
}

/// Every batch of a file that another program has written.
pub fn read_foreign(path: &Path) -> Result<Vec<RecordBatch>> {
    let buffer = read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        buffer.starts_with(MAGIC),
        "{} is not an Arrow IPC file, such as pyarrow.feather.write_feather makes",
        path.display()
    );
    decoded(|| decode_all(&buffer)).map_err(|cause| anyhow!("{} is damaged: {cause}", path.display()))
}

fn decode_all(buffer: &Buffer) -> Result<Vec<RecordBatch>> {
    let footer = read_footer(buffer)?;
    let schema = Arc::new(try_fb_to_schema(footer.schema().context("it has no schema")?)?);
    let mut decoder = FileDecoder::new(schema, footer.version());
    for block in footer.dictionaries().iter().flatten() {
        decoder.read_dictionary(block, &bytes_of(block, buffer)?)?;
    }
    let mut batches = Vec::new();
    for block in footer.recordBatches().iter().flatten() {
        batches.extend(decoder.read_record_batch(block, &bytes_of(block, buffer)?)?);
    }
    Ok(batches)
}

fn bytes_of(block: &Block, file: &Buffer) -> Result<Buffer> {
    let offset = block.offset() as usize;
    let length = (block.bodyLength() as usize).wrapping_add(block.metaDataLength() as usize);
    ensure!(offset.checked_add(length).is_some_and(|end| end <= file.len()), "its rows lie outside it");
    Ok(file.slice_with_length(offset, length))
}

/// A file ends with its footer, and then a trailer that gives the footer's length.
fn read_footer(file: &[u8]) -> Result<Footer<'_>> {
    let (body, trailer) = file.split_last_chunk().context("it has no footer")?;
    let start = body.len().checked_sub(read_footer_length(*trailer)?).context("it has no footer")?;
    arrow_ipc::root_as_footer(&body[start..]).map_err(|error| anyhow!("{error}"))
}
