//! Sorting more plain records than memory holds.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bytemuck::Pod;
use rayon::slice::ParallelSliceMut;

/// The bytes of records that one sorter holds in memory.
const MEMORY: usize = 64 << 20;

/// Sorts in memory while the records fit, and otherwise writes sorted runs to one file and merges them.
pub struct Sorter<T> {
    records: Vec<T>,
    capacity: usize,
    folder: PathBuf,
    file: Option<File>,
    /// Counted in records from the start of the file.
    runs: Vec<Range<u64>>,
}

impl<T: Pod + Ord + Send> Sorter<T> {
    /// Spills into a nameless file in `folder`.
    pub fn new(folder: &Path) -> Self {
        Self {
            records: Vec::new(),
            capacity: MEMORY / size_of::<T>(),
            folder: folder.into(),
            file: None,
            runs: Vec::new(),
        }
    }

    pub fn push(&mut self, record: T) -> Result<()> {
        self.records.push(record);
        if self.records.len() == self.capacity { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        self.records.par_sort_unstable();
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok);
        let written =
            file.and_then(|file| self.file.insert(file).write_all(bytemuck::cast_slice(&self.records)));
        written.with_context(|| format!("cannot write to {}", self.folder.display()))?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + self.records.len() as u64);
        self.records.clear();
        Ok(())
    }

    /// Every record, in rising order.
    pub fn sorted(mut self) -> Result<Box<dyn Iterator<Item = Result<T>> + Send>> {
        if self.file.is_some() {
            self.spill()?;
        }
        let Some(file) = self.file else {
            self.records.par_sort_unstable();
            return Ok(Box::new(self.records.into_iter().map(Ok)));
        };
        let runs: Vec<_> = self.runs.into_iter().map(|unread| (unread, Vec::new())).collect();
        let mut merge =
            Merge { file, batch: (self.capacity / 4 / runs.len()).max(64), runs, heads: BinaryHeap::new() };
        (0..merge.runs.len()).try_for_each(|run| merge.advance(run))?;
        Ok(Box::new(merge))
    }
}

struct Merge<T> {
    file: File,
    /// Records read from a run at a time.
    batch: usize,
    /// What is still on disk, and what has been read, last first.
    runs: Vec<(Range<u64>, Vec<T>)>,
    heads: BinaryHeap<Reverse<(T, usize)>>,
}

impl<T: Pod + Ord> Merge<T> {
    fn advance(&mut self, run: usize) -> Result<()> {
        let (unread, buffer) = &mut self.runs[run];
        if buffer.is_empty() && !unread.is_empty() {
            buffer.resize(self.batch.min((unread.end - unread.start) as usize), T::zeroed());
            self.file.seek(SeekFrom::Start(unread.start * size_of::<T>() as u64))?;
            self.file.read_exact(bytemuck::cast_slice_mut(buffer)).context("cannot read a temporary file")?;
            unread.start += buffer.len() as u64;
            buffer.reverse();
        }
        self.heads.extend(buffer.pop().map(|record| Reverse((record, run))));
        Ok(())
    }
}

impl<T: Pod + Ord> Iterator for Merge<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let Reverse((record, run)) = self.heads.pop()?;
        Some(self.advance(run).map(|()| record))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_alike_in_memory_and_on_disk() {
        let folder = tempfile::tempdir().unwrap();
        let records: Vec<u64> =
            (0..1000_u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) % 777).collect();
        let mut expected = records.clone();
        expected.sort_unstable();
        for capacity in [1, 100, 333, 1000, 1001] {
            let mut sorter = Sorter { capacity, ..Sorter::new(folder.path()) };
            records.iter().for_each(|&record| sorter.push(record).unwrap());
            assert_eq!(sorter.runs.len(), 1000 / capacity);
            assert_eq!(sorter.sorted().unwrap().collect::<Result<Vec<_>>>().unwrap(), expected);
        }
    }
}
