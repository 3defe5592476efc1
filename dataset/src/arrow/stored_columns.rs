//! Columns that stay on disk. Each knows where its Arrow buffers lie in a [`CheckedFile`], and reads one row at a time.

use std::marker::PhantomData;

use anyhow::Result;
use arrow_array::{
    Array, ArrowPrimitiveType, BooleanArray, ListArray, PrimitiveArray, RecordBatch, cast::AsArray,
};
use arrow_buffer::{BooleanBuffer, Buffer};
use bytemuck::{Pod, Zeroable};

use super::{checked_file::CheckedFile, ipc::column};

/// A file while it is wholly in memory.
pub(super) struct DecodedFile {
    pub content: Buffer,
    /// Its buffers are slices of `content`.
    pub batch: RecordBatch,
}

/// One row of one file.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub file: &'a CheckedFile,
    pub index: usize,
}

pub(super) struct BitColumn {
    /// From the start of the file.
    first_bit: usize,
}

pub(super) struct NumberColumn<T> {
    /// The byte at which the values start.
    values: usize,
    /// `None` if no row is null.
    validity: Option<BitColumn>,
    number: PhantomData<T>,
}

pub(super) struct ListColumn<T> {
    /// The byte at which the `i32`s start that say where each row's items do.
    offsets: usize,
    /// The byte at which the items start.
    items: usize,
    item: PhantomData<T>,
}

/// Each method that takes a name gives `None` if that column is missing or of another type.
impl DecodedFile {
    pub fn bits(&self, name: &str) -> Option<BitColumn> {
        self.locate_bits(column::<BooleanArray>(&self.batch, name)?.values())
    }

    pub fn numbers<A: ArrowPrimitiveType>(&self, name: &str) -> Option<NumberColumn<A::Native>> {
        let array: PrimitiveArray<A> = column(&self.batch, name)?;
        let validity = match array.nulls() {
            Some(nulls) => Some(self.locate_bits(nulls.inner())?),
            None => None,
        };
        Some(NumberColumn { values: self.locate(array.values().inner())?, validity, number: PhantomData })
    }

    /// `T` has the layout of the stored items.
    pub fn lists<A: ArrowPrimitiveType, T>(&self, name: &str) -> Option<ListColumn<T>> {
        const { assert!(size_of::<T>() == size_of::<A::Native>()) };
        let lists: ListArray = column(&self.batch, name)?;
        let items = lists.values().as_primitive_opt::<A>()?;
        Some(ListColumn {
            offsets: self.locate(lists.offsets().inner().inner())?,
            items: self.locate(items.values().inner())?,
            item: PhantomData,
        })
    }

    fn locate_bits(&self, bits: &BooleanBuffer) -> Option<BitColumn> {
        Some(BitColumn { first_bit: 8 * self.locate(bits.inner())? + bits.offset() })
    }

    /// The byte of the file at which `buffer` starts. `None` if the decoder had to copy it.
    fn locate(&self, buffer: &Buffer) -> Option<usize> {
        if buffer.is_empty() {
            return Some(0);
        }
        (buffer.data_ptr() == self.content.data_ptr()).then(|| buffer.ptr_offset())
    }
}

impl BitColumn {
    pub fn get(&self, row: Row<'_>) -> Result<bool> {
        let bit = self.first_bit + row.index;
        let byte: u8 = read_value(row.file, bit / 8)?;
        Ok(byte & (1 << (bit % 8)) != 0)
    }
}

impl<T: Pod> NumberColumn<T> {
    /// For a column that has no nulls.
    pub fn get(&self, row: Row<'_>) -> Result<T> {
        read_value(row.file, self.values + row.index * size_of::<T>())
    }

    pub fn get_unless_null(&self, row: Row<'_>) -> Result<Option<T>> {
        if let Some(validity) = &self.validity
            && !validity.get(row)?
        {
            return Ok(None);
        }
        self.get(row).map(Some)
    }
}

impl<T: Pod> ListColumn<T> {
    pub fn get(&self, row: Row<'_>) -> Result<Vec<T>> {
        // The decoder has seen that the offsets rise, and stay within the items.
        let [start, end]: [u32; 2] = read_value(row.file, self.offsets + row.index * size_of::<u32>())?;
        let mut items = vec![T::zeroed(); (end - start) as usize];
        row.file.read(self.items + start as usize * size_of::<T>(), bytemuck::cast_slice_mut(&mut items))?;
        Ok(items)
    }
}

fn read_value<T: Pod>(file: &CheckedFile, offset: usize) -> Result<T> {
    let mut value: T = Zeroable::zeroed();
    file.read(offset, bytemuck::bytes_of_mut(&mut value))?;
    Ok(value)
}
