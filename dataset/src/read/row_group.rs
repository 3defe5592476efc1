//! Decoding rows of Parquet whose bytes have been fetched.

use std::{io::Cursor, ops::Range, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder},
    },
    errors::{ParquetError, Result as ParquetResult},
    file::reader::{ChunkReader, Length},
};

use super::decoded;
use crate::table::{ArrowRows, Field};

/// A file's index, and the columns that are read.
pub(super) struct Projection {
    pub metadata: ArrowReaderMetadata,
    pub mask: ProjectionMask,
    /// One for each of those columns.
    pub fields: Vec<Field>,
}

/// The bytes of those columns in one row group.
pub(super) struct RowGroup {
    projection: Arc<Projection>,
    index: usize,
    columns: Vec<ColumnBytes>,
}

struct ColumnBytes {
    /// In the file.
    offset: u64,
    bytes: Bytes,
}

impl RowGroup {
    pub fn new(projection: Arc<Projection>, index: usize) -> Self {
        Self { projection, index, columns: Vec::new() }
    }

    pub fn add_column(&mut self, offset: u64, bytes: Bytes) {
        self.columns.push(ColumnBytes { offset, bytes });
    }
}

/// Some rows of a row group, for one core to decode.
#[derive(Clone)]
pub(super) struct RowGroupSlice {
    pub group: Arc<RowGroup>,
    pub rows: Range<usize>,
}

impl RowGroupSlice {
    /// The rows, or where and how they are damaged.
    pub fn decode(&self) -> Result<ArrowRows, String> {
        decoded(|| self.try_decode()).map_err(|cause| format!("in row group {}: {cause}", self.group.index))
    }

    fn try_decode(&self) -> Result<ArrowRows> {
        let projection = &self.group.projection;
        let mut batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.clone(), projection.metadata.clone())
                .with_projection(projection.mask.clone())
                .with_row_groups(vec![self.group.index])
                .with_offset(self.rows.start)
                .with_limit(self.rows.len())
                .with_batch_size(self.rows.len())
                .build()?;
        let batch = batches.next().context("rows are missing")??;
        ensure!(batch.num_rows() == self.rows.len(), "rows are missing");
        ArrowRows::new(&batch, &projection.fields)
    }
}

impl Length for RowGroupSlice {
    fn len(&self) -> u64 {
        self.group.columns.last().map_or(0, |column| column.offset + column.bytes.len() as u64)
    }
}

impl ChunkReader for RowGroupSlice {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let column = self.group.columns.iter().rfind(|column| column.offset <= start).ok_or_else(outside)?;
        let skipped = usize::try_from(start - column.offset)?;
        if skipped > column.bytes.len() {
            return Err(outside());
        }
        Ok(Cursor::new(column.bytes.slice(skipped..)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let rest = self.get_read(start)?.into_inner();
        if length > rest.len() {
            return Err(outside());
        }
        Ok(rest.slice(..length))
    }
}

fn outside() -> ParquetError {
    ParquetError::General("a page lies outside its column".into())
}
