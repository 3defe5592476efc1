//! A Parquet file: its index, the columns that a scan needs, and fetching their bytes one row group at a time.

use std::{
    io::{self, Read},
    ops::Range,
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use arrow_schema::{DataType, Schema};
use bytes::Bytes;
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    },
    file::metadata::ParquetMetaDataReader,
};

use super::{
    chunk::{Chunk, Needs, Sink},
    decoded,
    error::Damage,
    row_group::{Projection, RowGroup, RowGroupSlice},
};
use crate::{
    pgn::Tag,
    source::Source,
    table::{Field, Layout},
};

/// Starts and ends a file.
pub(super) const MAGIC: &[u8] = b"PAR1";
/// The length of the index, and then [`MAGIC`].
const FOOTER_BYTES: u64 = 8;
const MAX_INDEX_BYTES: u64 = 256 << 20;
/// Of the columns that are read, as stored. A row group is held in memory.
const MAX_ROW_GROUP_BYTES: u64 = 2 << 30;
/// Reading through a gap of this size costs less than another request.
const MAX_GAP_BYTES: u64 = 64 << 10;
/// Rows in a chunk. Each chunk decodes its row group's dictionaries anew, so those of tags alone are large.
const ROWS_WITH_MOVES: usize = 1 << 13;
const ROWS_WITHOUT_MOVES: usize = 1 << 17;
/// Only Lichess's own rated games have these columns.
const LICHESS_COLUMNS: [&str; 2] = ["WhiteRatingDiff", "BlackRatingDiff"];

/// Whether a source can be read by byte range, and ends as a Parquet file does.
pub(super) fn has_footer(source: &Source) -> Result<bool> {
    Ok(source.serves_ranges()? && index_length(source)?.is_some())
}

/// `None` if the source has no footer.
fn index_length(source: &Source) -> Result<Option<u64>> {
    let size = source.size().unwrap_or(0);
    let Some(start) = size.checked_sub(FOOTER_BYTES) else { return Ok(None) };
    let footer = read_exactly(&mut source.open_range(start..size)?, FOOTER_BYTES)?;
    let length = footer.strip_suffix(MAGIC).and_then(<[u8]>::first_chunk);
    Ok(length.map(|&length| u32::from_le_bytes(length).into()).filter(|&length| length <= start))
}

fn read_exactly(input: &mut dyn Read, length: u64) -> io::Result<Bytes> {
    let mut bytes = Vec::with_capacity(length as usize);
    if input.take(length).read_to_end(&mut bytes)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes.into())
}

pub(super) struct ParquetFile {
    projection: Arc<Projection>,
    groups: Vec<GroupExtent>,
    rows_per_chunk: usize,
}

/// Where the needed columns of one row group lie.
struct GroupExtent {
    /// In rising order, also from one group to the next.
    columns: Vec<Range<u64>>,
    rows: usize,
}

impl ParquetFile {
    /// Reads the index of a source that serves byte ranges.
    pub fn open(source: &Source, needs: Needs) -> Result<Self> {
        let Some(length) = index_length(source)? else {
            bail!(Damage("it is cut off, and a Parquet file cannot be read without its end".into()))
        };
        ensure!(
            length <= MAX_INDEX_BYTES,
            "its index is over 256 MiB: write it again with larger row groups"
        );
        let index_end = source.size().unwrap_or(0) - FOOTER_BYTES;
        let index = read_exactly(&mut source.open_range(index_end - length..index_end)?, length)?;
        let metadata =
            decoded(|| decode_index(&index)).map_err(|cause| Damage(format!("in its index: {cause}")))?;
        let projection = project(metadata, needs)?;
        let has_moves = projection.fields.iter().any(|field| matches!(field, Field::Moves | Field::Pgn));
        Ok(Self {
            groups: locate_groups(&projection, index_end - length)?,
            projection: Arc::new(projection),
            rows_per_chunk: if has_moves { ROWS_WITH_MOVES } else { ROWS_WITHOUT_MOVES },
        })
    }

    /// According to its index.
    pub fn unpacked_bytes(&self) -> u64 {
        let columns =
            self.projection.metadata.metadata().row_groups().iter().flat_map(|group| group.columns());
        columns.map(|column| column.uncompressed_size().unsigned_abs()).fold(0, u64::saturating_add)
    }

    /// Takes the columns out of `input`, which is the whole file and is read to its end.
    pub fn read_whole(&self, input: &mut dyn Read, sink: Sink<'_>) -> Result<()> {
        let mut position = 0;
        let take = |range: &Range<u64>| Ok(skip_and_read(input, &mut position, range).map_err(Damage::from)?);
        self.send_groups(take, sink)?;
        io::copy(input, &mut io::sink()).map_err(Damage::from)?;
        Ok(())
    }

    /// Asks the source for the columns alone, with one request for each run of them.
    pub fn read_columns(&self, source: &Source, on_read: &dyn Fn(u64), sink: Sink<'_>) -> Result<()> {
        let mut runs = self.runs_of_columns().into_iter().peekable();
        let mut input: Box<dyn Read> = Box::new(io::empty());
        let mut position = 0;
        let take = |range: &Range<u64>| {
            on_read(range.end - position);
            if let Some(run) = runs.next_if(|run| run.start == range.start) {
                position = run.start;
                input = source.open_range(run)?;
            }
            Ok(skip_and_read(&mut input, &mut position, range)?)
        };
        self.send_groups(take, sink)?;
        on_read(source.size().unwrap_or(0).saturating_sub(position));
        Ok(())
    }

    fn runs_of_columns(&self) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for column in self.groups.iter().flat_map(|group| &group.columns) {
            match runs.last_mut() {
                Some(run) if column.start - run.end <= MAX_GAP_BYTES => run.end = column.end,
                _ => runs.push(column.clone()),
            }
        }
        runs
    }

    /// `take` is asked for the bytes of each column, in the order of the file.
    fn send_groups(&self, mut take: impl FnMut(&Range<u64>) -> Result<Bytes>, sink: Sink<'_>) -> Result<()> {
        for (index, extent) in self.groups.iter().enumerate() {
            let mut group = RowGroup::new(self.projection.clone(), index);
            for range in &extent.columns {
                group.add_column(range.start, take(range)?);
            }
            let group = Arc::new(group);
            for first in (0..extent.rows).step_by(self.rows_per_chunk) {
                let rows = first..extent.rows.min(first + self.rows_per_chunk);
                sink(Chunk::Parquet(RowGroupSlice { group: group.clone(), rows }))?;
            }
        }
        Ok(())
    }
}

/// `input` stands at `position` in the file, which is not past the start of `range`.
fn skip_and_read(input: &mut dyn Read, position: &mut u64, range: &Range<u64>) -> io::Result<Bytes> {
    io::copy(&mut input.take(range.start - *position), &mut io::sink())?;
    *position = range.end;
    read_exactly(input, range.end - range.start)
}

/// Text is asked for as views, which point into a page or a dictionary and copy nothing.
fn decode_index(index: &[u8]) -> Result<ArrowReaderMetadata> {
    let metadata = Arc::new(ParquetMetaDataReader::decode_metadata(index)?);
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(metadata.clone(), options)?;
    let mut fields = Vec::new();
    for field in plain.schema().fields() {
        let mut field = field.as_ref().clone();
        if *field.data_type() == DataType::Utf8 {
            field.set_data_type(DataType::Utf8View);
        }
        fields.push(field);
    }
    Ok(ArrowReaderMetadata::try_new(
        metadata,
        ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))),
    )?)
}

/// Chooses the columns to read.
fn project(metadata: ArrowReaderMetadata, needs: Needs) -> Result<Projection> {
    let names: Vec<_> = metadata.schema().fields().iter().map(|field| field.name().as_str()).collect();
    let mut layout = Layout::of(&names);
    for (field, column) in layout.fields.iter_mut().zip(metadata.schema().fields()) {
        let is_move_list = *field == Some(Field::Moves) && matches!(column.data_type(), DataType::List(_));
        if column.data_type().is_nested() && !is_move_list {
            *field = None;
        }
    }
    if !layout.holds_games() {
        bail!(Layout::refusal(&names));
    }
    let is_from_lichess = LICHESS_COLUMNS.iter().any(|column| names.contains(column));
    // Elsewhere, it takes the first clock to tell minutes from seconds, and the link to tell a study's date.
    let may_need_moves = !is_from_lichess && layout.has(Field::Tag(Tag::TimeControl));
    let mut columns = Vec::new();
    let mut fields = Vec::new();
    for (column, field) in layout.fields.iter().enumerate() {
        let Some(field) = *field else { continue };
        let is_in_census = match field {
            Field::Moves => may_need_moves,
            Field::Tag(Tag::Site) => !is_from_lichess,
            Field::Tag(
                Tag::Round
                | Tag::Link
                | Tag::GameId
                | Tag::LichessId
                | Tag::UtcTime
                | Tag::StartTime
                | Tag::Time
                | Tag::EndTime,
            )
            | Field::Id => false,
            _ => true,
        };
        if needs == Needs::Everything || is_in_census {
            columns.push(column);
            fields.push(field);
        }
    }
    let mask = ProjectionMask::roots(metadata.parquet_schema(), columns);
    Ok(Projection { metadata, mask, fields })
}

/// The columns must lie in order before `end`, as every writer puts them.
fn locate_groups(projection: &Projection, end: u64) -> Result<Vec<GroupExtent>> {
    let impossible = || Damage("its index does not fit its contents".into());
    let mut groups = Vec::new();
    let mut position = 0;
    for group in projection.metadata.metadata().row_groups() {
        let rows = u32::try_from(group.num_rows()).map_err(|_| impossible())? as usize;
        let mut columns = Vec::new();
        for (leaf, column) in group.columns().iter().enumerate() {
            if rows == 0 || !projection.mask.leaf_included(leaf) {
                continue;
            }
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            let start = u64::try_from(start).map_err(|_| impossible())?;
            let length = u64::try_from(column.compressed_size()).map_err(|_| impossible())?;
            if start < position || length == 0 || start + length > end {
                bail!(impossible());
            }
            position = start + length;
            columns.push(start..position);
        }
        let bytes: u64 = columns.iter().map(|column| column.end - column.start).sum();
        ensure!(
            bytes <= MAX_ROW_GROUP_BYTES,
            "it has a row group of over 2 GiB: write it again with smaller ones"
        );
        groups.push(GroupExtent { columns, rows });
    }
    Ok(groups)
}
