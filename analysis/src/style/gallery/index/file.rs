//! The index of one file of profiles: each player's code, and where to read their vector alone.

use std::{fs::File, sync::Arc};

use anyhow::{Context, Result, ensure};
use arrow_array::{
    ArrayRef, FixedSizeListArray, Float32Array, RecordBatch, StringArray, UInt8Array, UInt16Array,
    UInt32Array, UInt64Array, cast::AsArray, types::UInt64Type,
};
use arrow_buffer::Buffer;
use chessprint_dataset::ipc::column;
use chessprint_store::file::read_exact_at;
use half::{f16, slice::HalfFloatSliceExt};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::quantiser::{QuantisedQuery, Quantiser};
use crate::{
    opening_lines::OpeningLines,
    style::profile_file::{ProfileFile, ProfileStore, fixed_size_lists},
};

pub struct IndexFile {
    pub names: StringArray,
    pub games: UInt32Array,
    pub clocks: UInt8Array,
    /// (rows, words)
    codes: UInt64Array,
    ones: UInt32Array,
    scales: Float32Array,
    /// Where each row's vector and marks start in the file of profiles, in bytes.
    vector_offsets: UInt64Array,
    mark_offsets: UInt64Array,
    /// Of those bytes.
    checksums: UInt64Array,
    /// The same for each row's opening lines, which are read only for a match.
    line_offsets: UInt64Array,
    line_words: UInt16Array,
    line_checksums: UInt64Array,
}

/// One player's exact vector, and the hashes of their games.
pub struct StoredRow {
    pub vector: Vec<f32>,
    pub marks: Vec<u64>,
}

/// Reads a whole file of profiles, and returns the batch of its index.
pub fn build(store: &ProfileStore, profile_file: &str, quantiser: &Quantiser) -> Result<RecordBatch> {
    let (profiles, bytes) = store.read_with_bytes(profile_file, |batch, bytes| {
        Some((ProfileFile::new(batch, store.width)?, bytes.clone()))
    })?;
    let codes: Vec<_> = profiles.rows().map(|row| quantiser.encode(&profiles.vector(row))).collect();
    let ones = codes.iter().map(|code| code.words.iter().map(|word| word.count_ones()).sum());
    let words = UInt64Array::from_iter_values(codes.iter().flat_map(|code| &code.words).copied());

    let mut vector_offsets = Vec::new();
    let mut mark_offsets = Vec::new();
    let mut checksums = Vec::new();
    let mut line_offsets = Vec::new();
    let mut line_words = Vec::new();
    let mut line_checksums = Vec::new();
    for row in profiles.rows() {
        let vector = bytemuck::cast_slice(profiles.stored_vectors(row..row + 1).reinterpret_cast());
        let marks = bytemuck::cast_slice(profiles.game_hashes(row));
        ensure!(
            profiles.game_hashes(row).len() == profiles.games.value(row) as usize,
            "a player lacks a game's mark"
        );
        vector_offsets.push(offset_in(&bytes, vector)?);
        mark_offsets.push(offset_in(&bytes, marks)?);
        checksums.push(checksum(vector, marks));

        let words = profiles.stored_lines(row);
        let lines = bytemuck::cast_slice(words);
        line_offsets.push(if lines.is_empty() { 0 } else { offset_in(&bytes, lines)? });
        line_words.push(u16::try_from(words.len()).context("a player has too many opening lines")?);
        line_checksums.push(xxh3_64(lines));
    }
    Ok(RecordBatch::try_from_iter([
        // A copy, which does not keep the whole file in memory.
        ("player", Arc::new(StringArray::from_iter_values(profiles.names.iter().flatten())) as ArrayRef),
        ("games", Arc::new(UInt32Array::from(profiles.games.values().to_vec()))),
        ("clocks", Arc::new(UInt8Array::from(profiles.clocks.values().to_vec()))),
        ("code", fixed_size_lists(words, quantiser.words())?),
        ("ones", Arc::new(UInt32Array::from_iter_values(ones))),
        ("scale", Arc::new(Float32Array::from_iter_values(codes.iter().map(|code| code.scale)))),
        ("vector_offset", Arc::new(UInt64Array::from(vector_offsets))),
        ("marks_offset", Arc::new(UInt64Array::from(mark_offsets))),
        ("checksum", Arc::new(UInt64Array::from(checksums))),
        ("lines_offset", Arc::new(UInt64Array::from(line_offsets))),
        ("lines_length", Arc::new(UInt16Array::from(line_words))),
        ("lines_checksum", Arc::new(UInt64Array::from(line_checksums))),
    ])?)
}

fn offset_in(file: &Buffer, part: &[u8]) -> Result<u64> {
    let offset = part
        .as_ptr()
        .addr()
        .checked_sub(file.as_ptr().addr())
        .filter(|offset| offset + part.len() <= file.len());
    Ok(offset.context("the vectors are not stored as they are")? as u64)
}

fn checksum(vector: &[u8], marks: &[u8]) -> u64 {
    let mut hasher = Xxh3::new();
    hasher.update(vector);
    hasher.update(marks);
    hasher.digest()
}

impl IndexFile {
    /// `None` if a column is missing, or has another type or width.
    pub fn new(batch: &RecordBatch, quantiser: &Quantiser) -> Option<Self> {
        let codes: FixedSizeListArray = column(batch, "code")?;
        if codes.value_length() as usize != quantiser.words() {
            return None;
        }
        Some(Self {
            names: column(batch, "player")?,
            games: column(batch, "games")?,
            clocks: column(batch, "clocks")?,
            codes: codes.values().as_primitive_opt::<UInt64Type>()?.clone(),
            ones: column(batch, "ones")?,
            scales: column(batch, "scale")?,
            vector_offsets: column(batch, "vector_offset")?,
            mark_offsets: column(batch, "marks_offset")?,
            checksums: column(batch, "checksum")?,
            line_offsets: column(batch, "lines_offset")?,
            line_words: column(batch, "lines_length")?,
            line_checksums: column(batch, "lines_checksum")?,
        })
    }

    pub fn row_count(&self) -> usize {
        self.games.len()
    }

    /// Fills in each row's estimated score.
    #[inline(always)]
    pub fn estimate(&self, query: &QuantisedQuery, words: usize, scores: &mut [f32]) {
        let rows = self.codes.values().chunks_exact(words).zip(self.ones.values()).zip(self.scales.values());
        for (score, ((code, &ones), &scale)) in scores.iter_mut().zip(rows) {
            *score = query.estimate(code, ones, scale);
        }
    }

    /// Reads and verifies one row of `profiles`, which is the file that this is the index of.
    pub fn read_row(&self, profiles: &File, row: usize, width: usize) -> Result<StoredRow> {
        let mut halves = vec![f16::ZERO; width];
        let mut marks = vec![0_u64; self.games.value(row) as usize];
        let vector_bytes = bytemuck::cast_slice_mut(halves.reinterpret_cast_mut());
        let mark_bytes = bytemuck::cast_slice_mut(&mut marks);
        read_exact_at(profiles, vector_bytes, self.vector_offsets.value(row))?;
        read_exact_at(profiles, mark_bytes, self.mark_offsets.value(row))?;
        ensure!(
            checksum(vector_bytes, mark_bytes) == self.checksums.value(row),
            "its checksum does not match"
        );
        Ok(StoredRow { vector: halves.to_f32_vec(), marks })
    }

    /// The same for a row's opening lines.
    pub fn read_lines(&self, profiles: &File, row: usize) -> Result<OpeningLines> {
        let mut words = vec![0_u16; self.line_words.value(row).into()];
        let bytes = bytemuck::cast_slice_mut(&mut words);
        read_exact_at(profiles, bytes, self.line_offsets.value(row))?;
        ensure!(xxh3_64(bytes) == self.line_checksums.value(row), "its checksum does not match");
        Ok(OpeningLines { words })
    }
}
