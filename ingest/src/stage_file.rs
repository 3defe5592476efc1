//! The format of every stage file: checksummed sections of plain data, one after another, and an end mark.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};
use chessprint_store::file::AtomicFile;
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A stage file is not as it was written, and its stage must be done again.
#[derive(Debug, thiserror::Error)]
#[error("{} is damaged: ingest again, from the stage that wrote it", .0.display())]
pub struct DamagedStage(PathBuf);

/// Ends a file, so that one which is cut between two sections is not taken for whole.
const END_MARK: SectionHeader = SectionHeader { length: u64::MAX, checksum: u64::MAX };

/// Comes before each section's data.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct SectionHeader {
    /// In bytes.
    length: u64,
    /// Of the data, seeded with the length.
    checksum: u64,
}

/// Writes a stage file, which appears under its name only on [`commit`](Self::commit).
pub struct StageWriter {
    file: AtomicFile,
}

impl StageWriter {
    pub fn create(path: &Path) -> Result<Self> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Self { file: AtomicFile::create(path)? })
    }

    pub fn write_section<T: Pod>(&mut self, items: &[T]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(items);
        let length = bytes.len() as u64;
        let header = SectionHeader { length, checksum: xxh3_64_with_seed(bytes, length) };
        self.file.write_all(bytemuck::bytes_of(&header))?;
        self.file.write_all(bytes)?;
        Ok(())
    }

    /// Writes a section that holds JSON.
    pub fn write_json(&mut self, value: &impl Serialize) -> Result<()> {
        self.write_section(&serde_json::to_vec(value)?)
    }

    /// It does not wait for the disk, since a stage that a power cut has damaged is found out and done again.
    pub fn commit(mut self) -> Result<()> {
        self.file.write_all(bytemuck::bytes_of(&END_MARK))?;
        self.file.commit_unsynced()
    }
}

pub struct StageReader {
    file: File,
    path: PathBuf,
    file_length: u64,
    position: u64,
}

impl StageReader {
    /// Opens the file at the section that starts at byte `position`.
    pub fn open(path: &Path, position: u64) -> Result<Self> {
        Self::try_open(path, position).with_context(|| format!("cannot read {}", path.display()))
    }

    fn try_open(path: &Path, position: u64) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(position))?;
        let file_length = file.metadata()?.len();
        Ok(Self { file, path: path.into(), file_length, position })
    }

    /// Reads a whole file, and fails with [`DamagedStage`] unless it is as it was written.
    pub fn verify(path: &Path) -> Result<()> {
        let mut reader = Self::open(path, 0)?;
        let mut bytes = Vec::<u8>::new();
        while reader.position + (size_of::<SectionHeader>() as u64) < reader.file_length {
            reader.read_section(&mut bytes)?;
        }
        let mut last = SectionHeader::zeroed();
        reader.file.read_exact(bytemuck::bytes_of_mut(&mut last)).with_context(|| reader.damage())?;
        ensure!(last == END_MARK, reader.damage());
        Ok(())
    }

    /// In bytes.
    pub fn file_length(&self) -> u64 {
        self.file_length
    }

    /// The byte at which the next section starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Replaces `items` with the next section.
    pub fn read_section<T: Pod>(&mut self, items: &mut Vec<T>) -> Result<()> {
        let header = self.read_header()?;
        items.resize(header.length as usize / size_of::<T>(), T::zeroed());
        let bytes = bytemuck::cast_slice_mut(items);
        self.file.read_exact(bytes).with_context(|| self.damage())?;
        ensure!(xxh3_64_with_seed(bytes, header.length) == header.checksum, self.damage());
        Ok(())
    }

    /// Reads a section that holds JSON.
    pub fn read_json<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut bytes = Vec::new();
        self.read_section(&mut bytes)?;
        serde_json::from_slice(&bytes).with_context(|| self.damage())
    }

    pub fn skip_section(&mut self) -> Result<()> {
        self.read_header()?;
        self.file.seek(SeekFrom::Start(self.position)).with_context(|| self.damage())?;
        Ok(())
    }

    /// The error for a file whose contents are not as they were written.
    pub fn damage(&self) -> DamagedStage {
        DamagedStage(self.path.clone())
    }

    /// Also moves `position` past the section, which must end within the file.
    fn read_header(&mut self) -> Result<SectionHeader> {
        let mut header = SectionHeader::zeroed();
        self.file.read_exact(bytemuck::bytes_of_mut(&mut header)).with_context(|| self.damage())?;
        self.position = (self.position + size_of::<SectionHeader>() as u64).saturating_add(header.length);
        ensure!(self.position <= self.file_length, self.damage());
        Ok(header)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_and_every_flipped_bit_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.census");
        let mut writer = StageWriter::create(&path).unwrap();
        writer.write_section(&[1_u32, 2]).unwrap();
        writer.write_section::<u32>(&[]).unwrap();
        writer.commit().unwrap();
        StageReader::verify(&path).unwrap();

        let whole = fs::read(&path).unwrap();
        let mut damaged: Vec<_> = (0..whole.len()).map(|length| whole[..length].to_vec()).collect();
        damaged.push(vec![0; whole.len()]);
        for bit in 0..8 * whole.len() {
            let mut flipped = whole.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            damaged.push(flipped);
        }
        for bytes in damaged {
            fs::write(&path, &bytes).unwrap();
            assert!(StageReader::verify(&path).unwrap_err().is::<DamagedStage>(), "{bytes:?}");
        }
    }
}
