//! Profiles on disk, a few thousand to an Arrow file. docs/formats.md lists the columns.

use std::{fmt, ops::Range, sync::Arc};

use anyhow::{Context, Result};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, FixedSizeListArray, Float16Array, ListArray, PrimitiveArray,
    RecordBatch, StringArray, UInt8Array, UInt32Array,
    cast::AsArray,
    types::{Float16Type, UInt16Type, UInt64Type},
};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_schema::Field;
use chessprint_dataset::ipc::{self, column};
use chessprint_games::ClockDetail;
use chessprint_models::{PlayerEmbedding, SampleInfo};
use chessprint_store::{Location, file};
use half::{f16, slice::HalfFloatSliceExt};

use super::profile::Profile;
use crate::opening_lines::OpeningLines;

/// A folder of [`ProfileFile`]s. Each is called `STEM.CHECKSUM.arrow`, so it can be checked alone and is never
/// overwritten by one that differs.
#[derive(Clone)]
pub struct ProfileStore {
    pub folder: Location,
    /// The length of each vector.
    pub width: usize,
}

impl ProfileStore {
    /// Returns the file's name.
    pub fn write(&self, stem: &str, profiles: &[Profile]) -> Result<String> {
        self.write_bytes(stem, &ipc::encode(&record_batch(profiles, self.width)?, Vec::new())?)
    }

    /// The same for any Arrow file.
    pub fn write_bytes(&self, stem: &str, bytes: &[u8]) -> Result<String> {
        let name = format!("{stem}.{}.arrow", file::checksum(bytes));
        self.folder.join(&name).write(bytes)?;
        Ok(name)
    }

    /// The name of an undamaged file with this stem, among the `names` in the folder.
    pub fn find(&self, stem: &str, names: &[String]) -> Option<String> {
        Self::names_with_stem(stem, names).find(|name| self.open(name).is_ok()).cloned()
    }

    pub fn names_with_stem<'a>(stem: &str, names: &'a [String]) -> impl Iterator<Item = &'a String> {
        names.iter().filter(move |name| {
            name.starts_with(stem) && FileName::parse(name).is_some_and(|name| name.stem == stem)
        })
    }

    pub fn open(&self, name: &str) -> Result<ProfileFile> {
        self.read(name, |batch| ProfileFile::new(batch, self.width))
    }

    /// The players in a file, whichever model made it.
    pub fn names(&self, name: &str) -> Result<StringArray> {
        self.read(name, |batch| column(batch, "player"))
    }

    /// The same, with how many games each has.
    pub fn names_and_games(&self, name: &str) -> Result<(StringArray, UInt32Array)> {
        self.read(name, |batch| Some((column(batch, "player")?, column(batch, "games")?)))
    }

    /// `extract` gives `None` if the columns are not those that it needs.
    pub fn read<T>(&self, name: &str, extract: impl FnOnce(&RecordBatch) -> Option<T>) -> Result<T> {
        self.read_with_bytes(name, |batch, _| extract(batch))
    }

    /// The same. `extract` is also given the whole file, of which the batch's buffers are slices.
    pub fn read_with_bytes<T>(
        &self,
        name: &str,
        extract: impl FnOnce(&RecordBatch, &Buffer) -> Option<T>,
    ) -> Result<T> {
        let read = || {
            let checksum = FileName::parse(name).context("that is no name for a file of vectors")?.checksum;
            let mut bytes = Buffer::from(self.folder.join(name).read()?);
            // The decoder would copy each column that is not aligned.
            if !bytes.as_ptr().cast::<u64>().is_aligned() {
                bytes = Buffer::from_slice_ref(bytes);
            }
            extract(&ipc::decode(bytes.clone(), checksum)?, &bytes)
                .context("its columns do not fit the model")
        };
        read().with_context(|| self.unreadable(name))
    }

    pub fn unreadable(&self, name: &str) -> UnreadableFile {
        UnreadableFile(self.folder.join(name).to_string())
    }
}

/// A file of a gallery is damaged, or has gone since the gallery was opened.
#[derive(Debug)]
pub struct UnreadableFile(String);

impl fmt::Display for UnreadableFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is damaged", self.0)
    }
}

struct FileName<'a> {
    stem: &'a str,
    checksum: &'a str,
}

impl<'a> FileName<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (stem, checksum) = name.strip_suffix(".arrow")?.split_once('.')?;
        let is_plain = stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_plain.then_some(Self { stem, checksum })
    }
}

fn record_batch(profiles: &[Profile], width: usize) -> Result<RecordBatch> {
    let names = StringArray::from_iter_values(profiles.iter().map(|profile| &profile.name));
    let games = UInt32Array::from_iter_values(profiles.iter().map(Profile::games));
    let clocks = UInt8Array::from_iter_values(
        profiles.iter().map(|profile| profile.player_embedding.sample.clocks as u8),
    );
    let mut vectors = vec![f16::ZERO; profiles.len() * width];
    for (vector, profile) in vectors.chunks_exact_mut(width).zip(profiles) {
        vector.convert_from_f32_slice(&profile.player_embedding.vector);
    }
    Ok(RecordBatch::try_from_iter([
        ("player", Arc::new(names) as ArrayRef),
        ("games", Arc::new(games)),
        ("clocks", Arc::new(clocks)),
        ("vector", fixed_size_lists(Float16Array::new(vectors.into(), None), width)?),
        ("marks", lists::<UInt64Type>(profiles.iter().map(|profile| &profile.game_hashes[..]))?),
        ("openings", lists::<UInt16Type>(profiles.iter().map(|profile| &profile.opening_paths[..]))?),
        ("lines", lists::<UInt16Type>(profiles.iter().map(|profile| &profile.lines.words[..]))?),
    ])?)
}

/// A column with `width` of the values in each row.
pub fn fixed_size_lists(values: impl Array + 'static, width: usize) -> Result<ArrayRef> {
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), false));
    Ok(Arc::new(FixedSizeListArray::try_new(item, width.try_into()?, Arc::new(values), None)?))
}

/// A column with a list of any length in each row.
fn lists<'a, T: ArrowPrimitiveType>(rows: impl Iterator<Item = &'a [T::Native]> + Clone) -> Result<ArrayRef> {
    let values = PrimitiveArray::<T>::from_iter_values(rows.clone().flatten().copied());
    // Arrow's offsets are 32-bit.
    i32::try_from(values.len()).context("too many games for one file of vectors")?;
    let item = Field::new_list_field(T::DATA_TYPE, false);
    let offsets = OffsetBuffer::from_lengths(rows.map(<[_]>::len));
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, Arc::new(values), None)?))
}

/// One file's profiles, in memory, so that no later change to the file can reach them.
pub struct ProfileFile {
    pub names: StringArray,
    pub games: UInt32Array,
    pub clocks: UInt8Array,
    /// `[rows, width]`.
    vectors: Float16Array,
    width: usize,
    game_hashes: ListArray,
    opening_paths: ListArray,
    lines: ListArray,
}

impl ProfileFile {
    /// `None` if a column is missing, or has another type or width.
    pub fn new(batch: &RecordBatch, width: usize) -> Option<Self> {
        let vectors: FixedSizeListArray = column(batch, "vector")?;
        if vectors.value_length() as usize != width {
            return None;
        }
        Some(Self {
            names: column(batch, "player")?,
            games: column(batch, "games")?,
            clocks: column(batch, "clocks")?,
            vectors: vectors.values().as_primitive_opt::<Float16Type>()?.clone(),
            width,
            game_hashes: list_column::<UInt64Type>(batch, "marks")?,
            opening_paths: list_column::<UInt16Type>(batch, "openings")?,
            lines: list_column::<UInt16Type>(batch, "lines")?,
        })
    }

    pub fn rows(&self) -> Range<usize> {
        0..self.names.len()
    }

    /// What a row's vector was made from.
    pub fn sample_info(&self, row: usize) -> SampleInfo {
        sample_info(self.games.value(row), self.clocks.value(row))
    }

    /// `[rows, width]`.
    pub fn vectors(&self, rows: Range<usize>) -> Vec<f32> {
        let stored = self.stored_vectors(rows);
        let mut vectors = vec![0.0; stored.len()];
        stored.convert_to_f32_slice(&mut vectors);
        vectors
    }

    /// The same as they are stored.
    pub fn stored_vectors(&self, rows: Range<usize>) -> &[f16] {
        &self.vectors.values()[rows.start * self.width..rows.end * self.width]
    }

    pub fn vector(&self, row: usize) -> Vec<f32> {
        self.vectors(row..row + 1)
    }

    pub fn game_hashes(&self, row: usize) -> &[u64] {
        list_at::<UInt64Type>(&self.game_hashes, row)
    }

    pub fn opening_paths(&self, row: usize) -> &[u16] {
        list_at::<UInt16Type>(&self.opening_paths, row)
    }

    /// The words of a row's [`OpeningLines`].
    pub fn stored_lines(&self, row: usize) -> &[u16] {
        list_at::<UInt16Type>(&self.lines, row)
    }

    pub fn lines(&self, row: usize) -> OpeningLines {
        OpeningLines { words: self.stored_lines(row).into() }
    }

    pub fn profile(&self, row: usize) -> Profile {
        Profile {
            name: self.names.value(row).into(),
            player_embedding: PlayerEmbedding { vector: self.vector(row), sample: self.sample_info(row) },
            game_hashes: self.game_hashes(row).into(),
            opening_paths: self.opening_paths(row).into(),
            lines: self.lines(row),
        }
    }
}

/// From the columns `games` and `clocks`.
pub fn sample_info(games: u32, clocks: u8) -> SampleInfo {
    SampleInfo { games, clocks: ClockDetail::ALL.get(usize::from(clocks)).copied().unwrap_or_default() }
}

fn list_column<T: ArrowPrimitiveType>(batch: &RecordBatch, name: &str) -> Option<ListArray> {
    column::<ListArray>(batch, name).filter(|lists| lists.value_type() == T::DATA_TYPE)
}

fn list_at<T: ArrowPrimitiveType>(lists: &ListArray, row: usize) -> &[T::Native] {
    let offsets = lists.offsets();
    &lists.values().as_primitive::<T>().values()[offsets[row] as usize..offsets[row + 1] as usize]
}
