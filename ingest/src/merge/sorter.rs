//! An external merge sort, for more plain records than memory holds.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bytemuck::Pod;
use rayon::slice::ParallelSliceMut;

/// The bytes of records that one sorter holds in memory.
const MEMORY_BYTES: usize = 64 << 20;
/// While runs are merged, their buffers together take that memory divided by this.
const MERGE_MEMORY_DIVISOR: usize = 4;
/// The fewest records that are read from a run at a time, however many runs there are.
const MIN_READ_RECORDS: usize = 64;

/// Records in rising order.
pub type Sorted<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// Sorts in memory while the records fit, and otherwise spills sorted runs to one file and merges them.
pub struct ExternalSorter<T> {
    records: Vec<T>,
    /// It spills when it holds this many records.
    capacity: usize,
    folder: PathBuf,
    spill_file: Option<File>,
    /// Counted in records from the start of the file.
    runs: Vec<Range<u64>>,
}

impl<T: Pod + Ord + Send> ExternalSorter<T> {
    /// Spills into an unnamed temporary file in `folder`.
    pub fn new(folder: &Path) -> Self {
        Self {
            records: Vec::new(),
            capacity: MEMORY_BYTES / size_of::<T>(),
            folder: folder.into(),
            spill_file: None,
            runs: Vec::new(),
        }
    }

    pub fn push(&mut self, record: T) -> Result<()> {
        self.records.push(record);
        if self.records.len() == self.capacity {
            self.spill()?;
        }
        Ok(())
    }

    pub fn into_sorted(mut self) -> Result<Sorted<T>> {
        if self.spill_file.is_some() {
            self.spill()?;
        }
        let Some(file) = self.spill_file else {
            self.records.par_sort_unstable();
            return Ok(Box::new(self.records.into_iter().map(Ok)));
        };
        let read_records = (self.capacity / MERGE_MEMORY_DIVISOR / self.runs.len()).max(MIN_READ_RECORDS);
        Ok(Box::new(RunMerger::new(file, self.runs, read_records)?))
    }

    /// Moves the records in memory to the file, as one sorted run.
    fn spill(&mut self) -> Result<()> {
        self.records.par_sort_unstable();
        self.append_to_file().with_context(|| format!("cannot write to {}", self.folder.display()))?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + self.records.len() as u64);
        self.records.clear();
        Ok(())
    }

    fn append_to_file(&mut self) -> io::Result<()> {
        let file = match &mut self.spill_file {
            Some(file) => file,
            None => self.spill_file.insert(tempfile::tempfile_in(&self.folder)?),
        };
        file.write_all(bytemuck::cast_slice(&self.records))
    }
}

/// A k-way merge of the sorted runs in a file.
struct RunMerger<T> {
    file: File,
    /// How many records are read from a run at a time.
    read_records: usize,
    runs: Vec<RunReader<T>>,
    /// The smallest remaining record of each run.
    heap: BinaryHeap<Reverse<HeapEntry<T>>>,
}

struct RunReader<T> {
    /// The records that are still on disk.
    unread: Range<u64>,
    /// The records that have been read, in reverse, so that `pop` gives the next.
    buffer: Vec<T>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HeapEntry<T> {
    record: T,
    run: usize,
}

impl<T: Pod + Ord> RunMerger<T> {
    fn new(file: File, runs: Vec<Range<u64>>, read_records: usize) -> Result<Self> {
        let runs = runs.into_iter().map(|unread| RunReader { unread, buffer: Vec::new() }).collect();
        let mut merger = Self { file, read_records, runs, heap: BinaryHeap::new() };
        for run in 0..merger.runs.len() {
            merger.refill_heap_from(run)?;
        }
        Ok(merger)
    }

    /// Moves a run's next record to the heap, if it has one.
    fn refill_heap_from(&mut self, run: usize) -> Result<()> {
        let RunReader { unread, buffer } = &mut self.runs[run];
        if buffer.is_empty() && !unread.is_empty() {
            buffer.resize(self.read_records.min((unread.end - unread.start) as usize), T::zeroed());
            self.file.seek(SeekFrom::Start(unread.start * size_of::<T>() as u64))?;
            self.file.read_exact(bytemuck::cast_slice_mut(buffer)).context("cannot read a temporary file")?;
            unread.start += buffer.len() as u64;
            buffer.reverse();
        }
        if let Some(record) = buffer.pop() {
            self.heap.push(Reverse(HeapEntry { record, run }));
        }
        Ok(())
    }
}

impl<T: Pod + Ord> Iterator for RunMerger<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let Reverse(HeapEntry { record, run }) = self.heap.pop()?;
        Some(self.refill_heap_from(run).map(|()| record))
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
            let mut sorter = ExternalSorter { capacity, ..ExternalSorter::new(folder.path()) };
            for &record in &records {
                sorter.push(record).unwrap();
            }
            assert_eq!(sorter.runs.len(), 1000 / capacity);
            assert_eq!(sorter.into_sorted().unwrap().collect::<Result<Vec<_>>>().unwrap(), expected);
        }
    }
}
