//! Reading any part of a large file, with the certainty that it is as it was when the whole was verified.
//!
//! A memory map cannot give that: it shows later changes, and kills the process if the file is cut short. So a checksum
//! of each block is noted when the file is verified, and a block is checked whenever it comes from the disk again.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use arrow_buffer::Buffer;
use chessprint_store::file;
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::xxh3_64;

use super::ipc;
use crate::stamp::FileStamp;

/// A game takes a few bytes from each of eight columns, so larger blocks would mostly be read in vain.
const BLOCK_BYTES: usize = 1024;
/// 256 MiB.
const CACHED_BLOCKS: usize = 1 << 18;
/// A large dataset has more files than a process may keep open.
const OPEN_FILES: usize = 128;

/// The blocks and open files that were used lately, of all the files of one dataset.
pub(super) struct FileCache {
    blocks: Cache<BlockId, Arc<[u8]>>,
    /// By [`CheckedFile::id`].
    handles: Cache<u64, Arc<File>>,
    next_id: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BlockId {
    file: u64,
    index: usize,
}

impl FileCache {
    pub fn new() -> Arc<Self> {
        let blocks = Cache::new(CACHED_BLOCKS);
        Arc::new(Self { blocks, handles: Cache::new(OPEN_FILES), next_id: AtomicU64::new(0) })
    }
}

pub(super) struct CheckedFile {
    /// Unique among the files of the cache.
    id: u64,
    cache: Arc<FileCache>,
    path: PathBuf,
    length: usize,
    checksum: String,
    block_checksums: Vec<u64>,
    /// As it was when the whole file last had its checksum.
    stamp: Mutex<FileStamp>,
    opened: Instant,
    /// The second, counted from `opened`, in which the stamp was last compared.
    compared_in: AtomicU64,
}

impl CheckedFile {
    /// Also returns the whole content, which the caller must verify against `checksum` before it uses the file.
    pub fn open(path: &Path, checksum: &str, cache: Arc<FileCache>) -> Result<(Self, Buffer)> {
        let stamp = FileStamp::of(&path.metadata()?);
        let content = ipc::read(path)?;
        let file = Self {
            id: cache.next_id.fetch_add(1, Ordering::Relaxed),
            cache,
            path: path.into(),
            length: content.len(),
            checksum: checksum.into(),
            block_checksums: content.chunks(BLOCK_BYTES).map(xxh3_64).collect(),
            stamp: Mutex::new(stamp),
            opened: Instant::now(),
            compared_in: AtomicU64::new(0),
        };
        Ok((file, content))
    }

    /// Fills `output` with the bytes from `offset` on.
    pub fn read(&self, mut offset: usize, mut output: &mut [u8]) -> Result<()> {
        let is_inside = offset.checked_add(output.len()).is_some_and(|end| end <= self.length);
        ensure!(is_inside, "{} has no byte {offset}", self.path.display());
        while !output.is_empty() {
            let block = self.block(offset / BLOCK_BYTES)?;
            let available = &block[offset % BLOCK_BYTES..];
            let length = available.len().min(output.len());
            let (filled, rest) = output.split_at_mut(length);
            filled.copy_from_slice(&available[..length]);
            output = rest;
            offset += length;
        }
        Ok(())
    }

    /// Fails if the file has been rewritten, even if all that is needed of it is in the cache. It looks at most once a
    /// second, and so can be called for each row.
    pub fn check_now_and_then(&self) -> Result<()> {
        let second = self.opened.elapsed().as_secs();
        if self.compared_in.load(Ordering::Relaxed) != second {
            self.check_content().with_context(|| self.change_message())?;
            self.compared_in.store(second, Ordering::Relaxed);
        }
        Ok(())
    }

    /// A file that was only touched, or replaced by an equal one, passes.
    fn check_content(&self) -> Result<()> {
        let mut stamp = self.stamp.lock().unwrap_or_else(PoisonError::into_inner);
        let current = FileStamp::of(&self.path.metadata()?);
        if current != *stamp {
            ensure!(file::checksum(&ipc::read(&self.path)?) == self.checksum, "its checksum does not match");
            *stamp = current;
            self.cache.handles.remove(&self.id);
        }
        Ok(())
    }

    fn block(&self, index: usize) -> Result<Arc<[u8]>> {
        let id = BlockId { file: self.id, index };
        if let Some(block) = self.cache.blocks.get(&id) {
            return Ok(block);
        }
        let block = self.read_block(index).with_context(|| self.change_message())?;
        self.cache.blocks.insert(id, block.clone());
        Ok(block)
    }

    fn read_block(&self, index: usize) -> Result<Arc<[u8]>> {
        let start = index * BLOCK_BYTES;
        let mut buffer = [0; BLOCK_BYTES];
        let block = &mut buffer[..BLOCK_BYTES.min(self.length - start)];
        let handle =
            self.cache.handles.get_or_insert_with(&self.id, || File::open(&self.path).map(Arc::new))?;
        chessprint_store::file::read_exact_at(&handle, block, start as u64)?;
        ensure!(xxh3_64(block) == self.block_checksums[index], "its checksum does not match");
        Ok(Arc::from(&*block))
    }

    fn change_message(&self) -> String {
        format!("{} was changed or damaged while it was being read", self.path.display())
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, time::SystemTime};

    use tempfile::NamedTempFile;

    use super::*;

    /// A file of two and a half blocks, and its content.
    fn example() -> (NamedTempFile, CheckedFile, Vec<u8>) {
        let content: Vec<_> = (0..5 * BLOCK_BYTES / 2).map(|index| (index % 251) as u8).collect();
        let on_disk = NamedTempFile::new().unwrap();
        fs::write(&on_disk, &content).unwrap();
        let (checked, _) =
            CheckedFile::open(on_disk.path(), &file::checksum(&content), FileCache::new()).unwrap();
        (on_disk, checked, content)
    }

    #[test]
    fn reads_cross_blocks_and_stop_at_the_end() {
        let (_on_disk, checked, content) = example();
        let mut output = vec![0; content.len() - 7];
        checked.read(7, &mut output).unwrap();
        assert_eq!(output, content[7..]);
        assert!(checked.read(8, &mut output).is_err());
    }

    #[test]
    fn changed_bytes_are_never_returned() {
        let (on_disk, checked, content) = example();
        let mut byte = [0];
        checked.read(1, &mut byte).unwrap();
        let inverted: Vec<_> = content.iter().map(|byte| !byte).collect();
        for replacement in [inverted, Vec::new()] {
            fs::write(&on_disk, replacement).unwrap();
            checked.read(1, &mut byte).unwrap();
            assert_eq!(byte[0], content[1]);
            let error = checked.read(BLOCK_BYTES, &mut byte).unwrap_err().to_string();
            assert!(error.contains(on_disk.path().to_str().unwrap()), "{error}");
        }
    }

    #[test]
    fn a_touched_file_passes_and_a_rewritten_one_does_not() {
        let (on_disk, checked, _) = example();
        on_disk.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        checked.check_content().unwrap();
        fs::write(&on_disk, "other").unwrap();
        assert!(checked.check_content().is_err());
    }
}
