//! Profiles on disk, a few thousand to an Arrow file. docs/formats.md lists the columns.

use std::{ops::Range, sync::Arc};

use anyhow::{Context, Result};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, FixedSizeListArray, Float16Array, ListArray, PrimitiveArray,
    RecordBatch, StringArray, UInt8Array, UInt32Array,
    cast::AsArray,
    types::{Float16Type, UInt16Type, UInt64Type},
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use chessprint_dataset::ipc::{self, column};
use chessprint_games::ClockDetail;
use chessprint_models::{PlayerEmbedding, SampleInfo};
use chessprint_store::{Location, file};
use half::{f16, slice::HalfFloatSliceExt};

use crate::{Profile, moves::Lines};

/// A folder of sheets. Each is called `STEM.CHECKSUM.arrow`, so it can be checked alone and is never overwritten by
/// one that differs.
#[derive(Clone)]
pub struct Binder {
    pub folder: Location,
    /// Of each vector.
    pub width: usize,
}

impl Binder {
    /// Returns the file's name.
    pub fn write(&self, stem: &str, profiles: &[Profile]) -> Result<String> {
        let mut halves = vec![f16::ZERO; profiles.len() * self.width];
        for (halves, profile) in halves.chunks_exact_mut(self.width).zip(profiles) {
            halves.convert_from_f32_slice(&profile.player_embedding.vector);
        }
        let clocks = profiles.iter().map(|profile| profile.player_embedding.evidence.clocks as u8);
        let batch = RecordBatch::try_from_iter([
            (
                "player",
                Arc::new(StringArray::from_iter_values(profiles.iter().map(|one| &one.name))) as ArrayRef,
            ),
            ("games", Arc::new(UInt32Array::from_iter_values(profiles.iter().map(Profile::games)))),
            ("clocks", Arc::new(UInt8Array::from_iter_values(clocks))),
            ("vector", rows_of(Float16Array::new(halves.into(), None), self.width)?),
            ("marks", lists::<UInt64Type>(profiles.iter().map(|profile| &profile.marks[..]))?),
            ("openings", lists::<UInt16Type>(profiles.iter().map(|profile| &profile.openings[..]))?),
            ("lines", lists::<UInt16Type>(profiles.iter().map(|profile| &profile.lines.0[..]))?),
        ])?;
        let bytes = ipc::encode(&batch, Vec::new())?;
        let name = format!("{stem}.{}.arrow", file::checksum(&bytes));
        self.folder.join(&name).write(&bytes).map(|()| name)
    }

    /// The name of a whole sheet with this stem, among the `names` in the folder.
    pub fn find(&self, stem: &str, names: &[String]) -> Option<String> {
        names
            .iter()
            .find(|name| parts(name).is_some_and(|(own, _)| own == stem) && self.open(name).is_ok())
            .cloned()
    }

    pub fn open(&self, name: &str) -> Result<Sheet> {
        let place = self.folder.join(name);
        let read = || {
            let (_, checksum) = parts(name).context("that is no name for a file of vectors")?;
            let bytes = place.path().map_or_else(|| place.read().map(Into::into), ipc::map)?;
            Sheet::new(&ipc::decode(bytes, checksum)?, self.width).context("its columns do not fit the model")
        };
        read().with_context(|| format!("{place} is damaged"))
    }
}

/// The stem and the checksum.
fn parts(name: &str) -> Option<(&str, &str)> {
    let is_plain =
        |(stem, _): &(&str, &str)| stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    name.strip_suffix(".arrow")?.split_once('.').filter(is_plain)
}

/// A column with `width` of the values in each row.
pub fn rows_of(values: impl Array + 'static, width: usize) -> Result<ArrayRef> {
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), false));
    Ok(Arc::new(FixedSizeListArray::try_new(item, width.try_into()?, Arc::new(values), None)?))
}

fn lists<'a, T: ArrowPrimitiveType>(rows: impl Iterator<Item = &'a [T::Native]> + Clone) -> Result<ArrayRef> {
    let values = PrimitiveArray::<T>::from_iter_values(rows.clone().flatten().copied());
    i32::try_from(values.len()).context("too many games for one file of vectors")?;
    let (item, offsets) =
        (Field::new_list_field(T::DATA_TYPE, false), OffsetBuffer::from_lengths(rows.map(<[_]>::len)));
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, Arc::new(values), None)?))
}

/// One file's profiles, memory-mapped.
pub struct Sheet {
    pub names: StringArray,
    pub games: UInt32Array,
    clocks: UInt8Array,
    vectors: Float16Array,
    width: usize,
    marks: ListArray,
    openings: ListArray,
    lines: ListArray,
}

impl Sheet {
    fn new(batch: &RecordBatch, width: usize) -> Option<Self> {
        let vectors: FixedSizeListArray = column(batch, "vector")?;
        let list = |name, kind| column::<ListArray>(batch, name).filter(|list| list.value_type() == kind);
        let fits = vectors.value_length() as usize == width;
        Some(Self {
            names: column(batch, "player")?,
            games: column(batch, "games")?,
            clocks: column(batch, "clocks")?,
            vectors: vectors.values().as_primitive_opt::<Float16Type>().filter(|_| fits)?.clone(),
            width,
            marks: list("marks", UInt64Type::DATA_TYPE)?,
            openings: list("openings", UInt16Type::DATA_TYPE)?,
            lines: list("lines", UInt16Type::DATA_TYPE)?,
        })
    }

    pub fn rows(&self) -> Range<usize> {
        0..self.names.len()
    }

    pub fn evidence(&self, row: usize) -> SampleInfo {
        let clocks = ClockDetail::ALL.get(usize::from(self.clocks.value(row))).copied().unwrap_or_default();
        SampleInfo { games: self.games.value(row), clocks }
    }

    /// Back to back.
    pub fn vectors(&self, rows: Range<usize>) -> Vec<f32> {
        let mut vectors = vec![0.0; rows.len() * self.width];
        self.vectors.values()[rows.start * self.width..rows.end * self.width]
            .convert_to_f32_slice(&mut vectors);
        vectors
    }

    pub fn marks(&self, row: usize) -> &[u64] {
        list::<UInt64Type>(&self.marks, row)
    }

    pub fn openings(&self, row: usize) -> &[u16] {
        list::<UInt16Type>(&self.openings, row)
    }

    pub fn profile(&self, row: usize) -> Profile {
        Profile {
            name: self.names.value(row).into(),
            player_embedding: PlayerEmbedding {
                vector: self.vectors(row..row + 1),
                evidence: self.evidence(row),
            },
            marks: self.marks(row).into(),
            openings: self.openings(row).into(),
            lines: Lines(list::<UInt16Type>(&self.lines, row).into()),
        }
    }
}

fn list<T: ArrowPrimitiveType>(lists: &ListArray, row: usize) -> &[T::Native] {
    let offsets = lists.offsets();
    &lists.values().as_primitive::<T>().values()[offsets[row] as usize..offsets[row + 1] as usize]
}
